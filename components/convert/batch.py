"""Converts one batch of files: reads them, checks each by decoding it, and writes the new ones as shards."""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ..core.data.dataset import Buckets
from ..core.data.records import Checked, Record, RecordStore
from ..core.photos.decode import BadPhoto, NotAPhoto
from ..core.photos.picture import MAX_BYTES, size_problem
from ..core.runtime.errors import PhotomillError
from ..core.runtime.parallel import map_ahead
from ..core.sources.entry import Entry, claims_to_be_photo
from ..core.store import storage, tfrecord
from ..core.store.keys import digest
from ..core.store.many_reads import read_many
from .inspect import Inspected, inspect

ID_BYTES = 32
# A photo's id, its label, and what is stored of it.
_NewPhoto = tuple[str, str, Inspected]


class Target(NamedTuple):
    """Where photos go, and how they are stored."""

    store: RecordStore
    buckets: Buckets
    """Only decides which photos share a shard, so that the split can use the shards as they are."""
    decoded_side: int
    stored_ids: str = ""
    """A file with the ids that `store` has already, if any."""


class Rows(NamedTuple):
    records: list[Record]
    files: list[Checked]


def convert_batch(entries: list[Entry], target: Target) -> Rows:
    stored, written = _ids_in(target.stored_ids) if target.stored_ids else frozenset(), set()
    checked: list[Checked] = []
    by_split: dict[str, list[_NewPhoto]] = defaultdict(list)
    for entry, data in zip(entries, _read_all(entries), strict=True):
        if data is None:
            continue
        identity = hashlib.sha256(data).hexdigest()
        try:
            if problem := size_problem(entry.size):
                raise NotAPhoto(problem)
            if identity not in stored and identity not in written:
                split = target.buckets.split(identity, entry.group, entry.split)
                inspected = inspect(data, target.decoded_side, exact=split == "test")
                by_split[split].append((identity, entry.label, inspected))
                written.add(identity)
            checked.append(Checked(entry.key, identity))
        except BadPhoto as error:
            path = entry.source.rpartition("!")[2] if entry.pack else entry.source
            is_other_file = (isinstance(error, NotAPhoto) or not data) and not claims_to_be_photo(path)
            checked.append(Checked(entry.key, status="skipped" if is_other_file else "rejected", reason=str(error)))
        except MemoryError:
            raise PhotomillError(f"There is not enough memory to decode {entry.source}.") from None
    shards = map_ahead(lambda photos: _write_shard(target.store, photos), by_split.values())
    return Rows([record for records in shards for record in records], checked)


def _read_all(entries: list[Entry]) -> Iterator[bytes | None]:
    files = read_many([entry.span for entry in entries if entry.size <= MAX_BYTES])
    return (next(files) if entry.size <= MAX_BYTES else b"" for entry in entries)


def _write_shard(store: RecordStore, photos: list[_NewPhoto]) -> list[Record]:
    # With the lengths in the name, a shard that is made again either fits the old one's rows or has another name.
    name = f"{digest([(identity, label, len(photo.image)) for identity, label, photo in photos])}.tfrecord"
    pieces, offsets = tfrecord.shard((identity, label, photo.image) for identity, label, photo in photos)
    storage.write(store.shard(name), *pieces)
    return [
        Record(identity, name, offset, len(photo.image), label, len(photos), *photo[1:])
        for (identity, label, photo), offset in zip(photos, offsets, strict=True)
    ]


@functools.lru_cache(1)
def _ids_in(location: str) -> frozenset[str]:
    data = storage.read(location)
    return frozenset(data[start : start + ID_BYTES].hex() for start in range(0, len(data), ID_BYTES))
