"""HDFS through its own protocol, without a JVM. It reads the cluster's settings from `HADOOP_CONF_DIR`."""

from typing import Any

from hdfs_native.fsspec import HdfsFileSystem


class Hdfs(HdfsFileSystem):
    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        # Parsed as a URL, a name such as `C#` would be cut short.
        return "/" + path.removeprefix("hdfs://").partition("/")[2] if path.startswith("hdfs://") else path

    def mv(self, path1: str, path2: str, **_: Any) -> None:
        super().mv(path1, path2, overwrite=True)
