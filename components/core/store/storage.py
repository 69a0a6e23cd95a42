"""Reads, writes and lists files on any store."""

import contextlib
import errno
import functools
import json
import os
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..runtime.parallel import map_ahead
from .file_systems import can_rename, is_absence, open_store, operation
from .locations import is_inside, is_local, name, parent, protocol, real

_PAGING_PROTOCOLS = ("gs", "gcs", "s3")
_VERSION_FIELDS = (
    *("generation", "ETag", "etag", "Content-MD5"),
    *("mtime", "modification_time", "LastModified", "Last-Modified", "created"),
)
WRITE_BUFFER = 2**20
# Stamps of links that lead to no file.
BROKEN_LINK, LINK_LOOP = "broken link", "link loop"


class File(NamedTuple):
    location: str
    size: int
    stamp: str
    """Changes whenever the content may have."""


@operation("read")
def read(location: str, offset: int = 0, length: int | None = None) -> bytes:
    if is_local(location) and length is None:
        # For a small photo, fsspec would take as long again.
        with open(location, "rb", 0) as file:  # noqa: PTH123
            return file.readall()
    store, path = open_store(location)
    return store.cat_file(path) if length is None else store.cat_file(path, start=offset, end=offset + length)


def read_if_there(location: str, offset: int = 0, length: int | None = None) -> bytes | None:
    with contextlib.suppress(FileNotFoundError):
        return read(location, offset, length)
    return None


@operation("write")
def write(location: str, *pieces: bytes) -> None:
    """Write a whole file, so that readers see all of it or none."""
    store, path = open_store(location)
    if not can_rename(location):
        store.pipe_file(path, b"".join(pieces))
        return
    store.makedirs(parent(path), exist_ok=True)
    partial = f"{path.rpartition('/')[0]}/.{uuid.uuid4().hex}.partial"
    try:
        if is_local(location):
            with Path(partial).open("wb", WRITE_BUFFER) as file:
                file.writelines(pieces)
        else:
            store.pipe_file(partial, b"".join(pieces))
        store.mv(partial, path)
    except BaseException:
        with contextlib.suppress(OSError):
            store.rm_file(partial)
        raise


@operation("download")
def _download(location: str, local: Path) -> None:
    store, path = open_store(location)
    local.parent.mkdir(parents=True, exist_ok=True)
    store.get_file(path, str(local))


@contextlib.contextmanager
def local_copy(location: str) -> Iterator[str]:
    """A file or a folder as a local path, for libraries that read nothing else."""
    if is_local(location):
        yield location
        return
    with tempfile.TemporaryDirectory(prefix="photomill-") as scratch:
        for source in [location] if stat(location) else [file.location for file in walk(location)]:
            _download(source, Path(f"{scratch}/copy{source.removeprefix(location)}"))
        yield f"{scratch}/copy"


def copy_folder(folder: str, destination: str) -> None:
    list(map_ahead(lambda file: copy(file.location, destination + file.location[len(folder) :]), walk(folder), 16))


@operation("copy")
def copy(location: str, destination: str) -> None:
    (store, path), (other, other_path) = open_store(location), open_store(destination)
    if store is other and not can_rename(location):
        store.cp_file(path, other_path)
    else:
        write(destination, read(location))


@operation("rename")
def rename(location: str, destination: str) -> None:
    store, path = open_store(location)
    store.mv(path, open_store(destination)[1])


@operation("delete")
def remove(location: str) -> None:
    """Delete a file or a folder, if it is there."""
    store, path = open_store(location)
    with contextlib.suppress(FileNotFoundError):
        if can_rename(location):
            if store.isdir(path):
                for child in store.ls(path, detail=False):
                    remove(f"{location}/{name(child)}")
                store.rmdir(path)
            else:
                store.rm_file(path)
        else:
            for file in store.find(path):
                store.rm_file(file)


@operation("read")
def stat(location: str) -> File | None:
    """A file's size and stamp, or None for a folder."""
    if is_local(location):
        return None if Path(location).is_dir() else _local_file(location, Path(location).stat())
    store, path = open_store(location)
    info = store.info(path)
    return None if info["type"] == "directory" else _remote_file(location, info)


def exists(location: str) -> bool:
    try:
        stat(location)
    except FileNotFoundError:
        return False
    return True


@operation("list")
def children(location: str) -> list[str]:
    """Sorted names in a folder. An absent folder has none."""
    store, path = open_store(location)
    try:
        found = [child.rstrip("/") for child in store.ls(path, detail=False)]
    except FileNotFoundError:
        return []
    return sorted({name(child) for child in found if child != path})


@operation("list")
def walk(
    location: str, skip: Callable[[str, str], bool] = lambda name, real_path: False, side_by_side: bool = False
) -> list[File]:
    """Every file below a folder, sorted. `skip` prunes local folders by their name and their real path.

    An object store lists a page at a time. `side_by_side` lists each subfolder at once, for a request more per folder.
    """
    if is_local(location):
        return sorted(_walk_local(location, skip, (real(location),)))
    store, path = open_store(location)
    if side_by_side and protocol(location) in _PAGING_PROTOCOLS:
        top = [info for info in store.ls(path, detail=True) if info["name"].rstrip("/") != path]
        found = {info["name"]: info for info in top if info["type"] == "file"}
        folders = [info["name"] for info in top if info["type"] == "directory"]
        for more in map_ahead(functools.partial(store.find, detail=True), folders):
            found |= more
    else:
        found = store.find(path, detail=True)
    return sorted(
        _remote_file(location + file.removeprefix(path), info)
        for file, info in found.items()
        if info["type"] == "file" and not file.endswith("/")
    )


def _walk_local(folder: str, skip: Callable[[str, str], bool], trail: tuple[str, ...]) -> Iterator[File]:
    """`trail` has the real paths of the folders above, and then of this one."""
    # fsspec does not follow links to folders, and data sets are often put together from links.
    with os.scandir(folder) as entries:
        for entry in entries:
            try:
                if entry.is_dir():
                    real_path = real(entry.path) if entry.is_symlink() else f"{trail[-1]}/{entry.name}"
                    leads_back_up = entry.is_symlink() and any(is_inside(above, real_path) for above in trail)
                    if not (leads_back_up or skip(entry.name, real_path)):
                        yield from _walk_local(entry.path, skip, (*trail, real_path))
                elif entry.is_file():
                    yield _local_file(entry.path, entry.stat())
                elif entry.is_symlink():
                    yield File(entry.path, 0, BROKEN_LINK)
            except OSError as error:
                if not is_absence(error):
                    raise
                # Anything but a link was deleted a moment ago, and is simply not listed.
                if entry.is_symlink():
                    yield File(entry.path, 0, LINK_LOOP if error.errno == errno.ELOOP else BROKEN_LINK)


def _local_file(location: str, status: os.stat_result) -> File:
    # ctime too, because `cp -p` and `rsync -t` replace content and keep mtime.
    return File(location, status.st_size, f"{status.st_mtime_ns}-{status.st_ctime_ns}")


def _remote_file(location: str, info: dict[str, Any]) -> File:
    stamp = "-".join(str(info[field]) for field in _VERSION_FIELDS if info.get(field))
    # A store that gives no version leaves no way to tell but to read the file again.
    return File(location, info.get("size") or 0, stamp or str(time.time_ns()))


def write_json(location: str, value: Any) -> None:
    write(location, json.dumps(value, indent=1, ensure_ascii=False).encode())
