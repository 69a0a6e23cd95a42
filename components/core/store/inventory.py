"""Tells whether stored files still hold what was written.

A file whose size and stamp are as noted is not read. Any other is compared with its checksum or, if it has none,
opened as what it should be.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ..runtime.errors import DamagedFile
from . import formats, storage, tfrecord

# Shards are large, and their format has checksums of their own.
SELF_CHECKING = (".tfrecord",)


class Item(NamedTuple):
    size: int
    stamp: str
    checksum: str


# By path inside a folder.
Inventory = dict[str, Item]


def parsed(items: Mapping[str, Any]) -> Inventory:
    return {path: Item(*fields) for path, fields in items.items()}


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def files_in(folder: str, is_wanted: Callable[[str], bool] = lambda path: True) -> dict[str, storage.File]:
    try:
        files = {file.location[len(folder) + 1 :]: file for file in storage.walk(folder)}
    except FileNotFoundError:
        return {}
    return {path: file for path, file in files.items() if is_wanted(path)}


def is_untouched(file: storage.File, item: Item | None) -> bool:
    return item is not None and (file.size, file.stamp) == (item.size, item.stamp)


def noted(file: storage.File) -> Item:
    """The item of a file that is known to be sound."""
    is_self_checking = file.location.endswith(SELF_CHECKING)
    return Item(file.size, file.stamp, "" if is_self_checking else checksum(storage.read(file.location)))


def verified(file: storage.File, item: Item | None) -> Item:
    """The file's item as of now, given the one that was noted, if any. Raises `DamagedFile`."""
    if item and is_untouched(file, item):
        return item
    if item and file.size != item.size:
        raise DamagedFile(file.location, f"it has {file.size:,} bytes instead of {item.size:,}")
    if item and item.checksum:
        read_checked(file.location, item.checksum)
        return item._replace(stamp=file.stamp)
    check_by_opening(file.location)
    return noted(file)


def read_checked(location: str, expected: str) -> bytes:
    try:
        data = storage.read(location)
    except FileNotFoundError:
        raise DamagedFile(location, "it is missing") from None
    if checksum(data) != expected:
        raise DamagedFile(location, "its content has changed")
    return data


def check_by_opening(location: str) -> None:
    """Raises `DamagedFile`. A file of any other kind passes."""
    if location.endswith(".parquet"):
        formats.read_columns(location)
    elif location.endswith(".npz"):
        formats.read_arrays(location)
    elif location.endswith(".tfrecord"):
        if not tfrecord.is_whole(storage.read(location)):
            raise DamagedFile(location, "a record is cut short or has changed")
    elif location.endswith(".json"):
        data = storage.read(location)
        with formats.parsing(location, "JSON"):
            json.loads(data)
    elif location.endswith(".safetensors"):
        import safetensors.numpy

        data = storage.read(location)
        with formats.parsing(location, "weights"):
            safetensors.numpy.load(data)
