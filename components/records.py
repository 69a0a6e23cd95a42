"""The store of converted photos, which every run and every date shares.

shards/<name>.tfrecord       the records
photos/<name>.parquet        where each photo's record is, and its summary
files/<name>.parquet         which photo each source file held, or why it was refused
compared/<name>.parquet      pairs that look alike, and whether one is a copy
"""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from . import formats, storage
from .digests import digest
from .parallel import map_ahead

THUMBNAIL_SIDE = 16
Row = TypeVar("Row", bound=tuple)


class Record(NamedTuple):
    id: str
    """SHA-256 of the source file's bytes."""
    shard: str
    offset: int
    length: int
    """Where the image's bytes lie in the shard."""
    label: str
    """The label written in the shard. The source may have changed it since."""
    shard_size: int
    height: int
    width: int
    moments: bytes
    """Six float32: each channel's mean, then each channel's mean square, with white as 1."""
    thumbnail: bytes
    """Grey, `THUMBNAIL_SIDE` on each side."""


class Checked(NamedTuple):
    key: str
    """Digest of the file's location, size and stamp."""
    id: str = ""
    status: str = ""
    reason: str = ""


class RecordStore(NamedTuple):
    location: str

    def shard(self, name: str) -> str:
        return f"{self.location}/shards/{name}"

    def image(self, shard: str, offset: int, length: int) -> bytes:
        return storage.read(self.shard(shard), offset, length)

    def records(self) -> dict[str, Record]:
        # Copies that met in one run were each written; the first name wins everywhere.
        rows = sorted(read_tables(f"{self.location}/photos", Record), key=lambda row: row.shard, reverse=True)
        return {row.id: row for row in rows}

    def checked(self) -> dict[str, Checked]:
        return {row.key: row for row in read_tables(f"{self.location}/files", Checked)}

    def add(self, records: list[Record], checked: list[Checked]) -> list[str]:
        """Add rows, and return the tables that hold them. Records go first, since a checked file implies one."""
        name = digest([row[:2] for row in records], checked)
        tables = [f"{self.location}/{folder}/{name}.parquet" for folder in ("photos", "files")]
        formats.write_table(tables[0], Record, records)
        formats.write_table(tables[1], Checked, checked)
        return tables


def tables_in(folder: str) -> list[str]:
    return [f"{folder}/{name}" for name in storage.children(folder) if name.endswith(".parquet")]


def read_tables(folder: str, kind: type[Row]) -> Iterable[Row]:
    return (
        row for rows in map_ahead(lambda table: formats.read_table(table, kind), tables_in(folder), 8) for row in rows
    )
