"""The store of converted photos, which every run and every date shares.

shards/<name>.tfrecord       the records
photos/<name>.parquet        where each photo's record is, and its summary
files/<name>.parquet         which photo each source file held, or why it was refused
compared/<name>.parquet      pairs that look alike, and whether one is a copy

Any of these may be absent. A row whose shard or record is gone does not count, so its photo is converted again.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from ..runtime.errors import DamagedFile
from ..runtime.parallel import map_ahead
from ..store import formats, storage
from ..store.keys import digest
from ..store.locks import remove_all

THUMBNAIL_SIDE = 16
SUBSETS, STORE_NAME = "subsets", r"\d+(-decode\d+)?"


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
    taken: int = 0
    """The camera's clock in seconds, if the file has it. Releases up to 0.2.0 noted none."""


class _Placed(NamedTuple):
    """The columns of `Record` that say whether a photo is stored."""

    id: str
    shard: str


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

    def shard_names(self) -> set[str]:
        """Conversion's own shards, without the split's subsets."""
        return set(storage.children(f"{self.location}/shards")) - {SUBSETS}

    def require(self, shards: set[str]) -> None:
        """Raises `DamagedFile` if any of them is missing."""
        subsets = {f"{SUBSETS}/{name}" for name in storage.children(self.shard(SUBSETS))}
        if missing := shards - subsets - self.shard_names():
            raise DamagedFile(self.shard(min(missing)), "it is missing")

    def image(self, shard: str, offset: int, length: int) -> bytes:
        try:
            image = storage.read(self.shard(shard), offset, length)
        except FileNotFoundError:
            raise DamagedFile(self.shard(shard), "it is missing") from None
        if len(image) < length:
            raise DamagedFile(self.shard(shard), "it is cut short")
        return image

    def all_records(self) -> list[Record]:
        """Copies that met in one run were each written, so an id can occur more than once."""
        rows, shards = list(read_tables(f"{self.location}/photos", Record)), self.shard_names()
        return [row for row in rows if row.shard in shards]

    def records(self) -> dict[str, Record]:
        # Where a photo is stored twice, the first shard by name wins everywhere.
        return {row.id: row for row in sorted(self.all_records(), key=lambda row: row.shard, reverse=True)}

    def ids(self) -> set[str]:
        rows, shards = list(read_tables(f"{self.location}/photos", _Placed)), self.shard_names()
        return {row.id for row in rows if row.shard in shards}

    def checked(self, stored: set[str]) -> dict[str, Checked]:
        """The files that were refused, or whose photo is among the `stored` ids."""
        rows = read_tables(f"{self.location}/files", Checked)
        return {row.key: row for row in rows if not row.id or row.id in stored}

    def add(self, records: list[Record], checked: list[Checked]) -> list[str]:
        """Add rows, and return the tables that hold them. Records go first, since a checked file implies one."""
        name = digest([(record.id, record.shard) for record in records], checked)
        photos, files = (f"{self.location}/{folder}/{name}.parquet" for folder in ("photos", "files"))
        # The name stands for the rows, and a table that is written again would look damaged.
        if not storage.exists(photos):
            formats.write_table(photos, Record, records)
        if not storage.exists(files):
            formats.write_table(files, Checked, checked)
        return [photos, files]

    def unused(self, ids: set[str], shards: set[str]) -> list[str]:
        """The shards that hold none of these photos and are not among `shards`. Old days go whole."""
        used = shards | {self.shard(record.shard) for record in self.records().values() if record.id in ids}
        converted = {self.shard(record.shard) for record in read_tables(f"{self.location}/photos", _Placed)}
        subsets = [self.shard(f"{SUBSETS}/{name}") for name in storage.children(self.shard(SUBSETS))]
        return sorted(file for file in [*converted, *subsets] if file.replace(".parquet", ".tfrecord") not in used)

    def remove(self, shards: list[str]) -> None:
        """The tables are merged into one pair as well, which keeps a long history quick to read."""
        gone = set(shards)
        records = [record for record in self.all_records() if self.shard(record.shard) not in gone]
        old = [*tables_in(f"{self.location}/files"), *tables_in(f"{self.location}/photos")]
        new = self.add(sorted(set(records)), list(self.checked({record.id for record in records}).values()))
        remove_all([*(table for table in old if table not in new), *shards])


def tables_in(folder: str) -> list[str]:
    return [f"{folder}/{name}" for name in storage.children(folder) if name.endswith(".parquet")]


def read_tables[Row: tuple](folder: str, kind: type[Row]) -> Iterable[Row]:
    for rows in map_ahead(lambda table: formats.read_table(table, kind), tables_in(folder), 8):
        yield from rows


def stores_in(folder: str) -> list[RecordStore]:
    return [RecordStore(f"{folder}/{name}") for name in storage.children(folder) if re.fullmatch(STORE_NAME, name)]
