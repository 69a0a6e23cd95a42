"""What a Beam worker does with one batch of files."""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from .. import storage, tfrecord
from ..buckets import Buckets
from ..digests import digest
from ..many_reads import read_many
from ..parallel import map_ahead
from ..photos.decode import BadPhoto, NotAPhoto
from ..photos.picture import MAX_BYTES, size_problem
from ..records import Checked, Record, RecordStore
from ..sources.entry import Entry, looks_like_photo
from .inspect import Inspected, inspect

ID_BYTES = 32
Converted = tuple[str, str, Inspected]


def convert_batch(
    batch: Sequence[Any], store: RecordStore, pending: RecordStore, known_file: str, buckets: Buckets, decoded_side: int
) -> None:
    """Write the batch's new photos as one shard per split, and their rows into `pending`."""
    keys, entries = [key for key, _ in batch], [Entry(*fields) for _, fields in batch]
    known, fresh = _known_ids(known_file), set()
    checked: list[Checked] = []
    by_split: dict[str, list[Converted]] = defaultdict(list)
    for key, entry, data in zip(keys, entries, _read_all(entries), strict=True):
        if data is None:
            continue
        identity = hashlib.sha256(data).hexdigest()
        try:
            if problem := size_problem(entry.size):
                raise NotAPhoto(problem)
            if identity not in known and identity not in fresh:
                split = buckets.split(identity, entry.group, entry.split)
                by_split[split].append((identity, entry.label, inspect(data, decoded_side, exact=split == "test")))
                fresh.add(identity)
            checked.append(Checked(key, identity))
        except BadPhoto as error:
            # Notes and annotations beside the photos are not faults.
            is_other_file = (isinstance(error, NotAPhoto) or not data) and not _claims_to_be_photo(entry)
            checked.append(Checked(key, status="skipped" if is_other_file else "rejected", reason=str(error)))
    shards = map_ahead(lambda photos: _write_shard(store, photos), by_split.values())
    pending.add([record for records in shards for record in records], checked)


def _claims_to_be_photo(entry: Entry) -> bool:
    name = storage.name(entry.source.rpartition("!")[2] if entry.pack else entry.source)
    return looks_like_photo(name) or "." not in name


def _read_all(entries: list[Entry]) -> Iterator[bytes | None]:
    files = read_many([entry.span for entry in entries if entry.size <= MAX_BYTES])
    return (next(files) if entry.size <= MAX_BYTES else b"" for entry in entries)


def _write_shard(store: RecordStore, photos: list[Converted]) -> list[Record]:
    name = f"{digest([photo[:2] for photo in photos])}.tfrecord"
    pieces, offsets = tfrecord.shard((identity, label, photo.image) for identity, label, photo in photos)
    storage.write(store.shard(name), *pieces)
    return [
        Record(identity, name, offset, len(photo.image), label, len(photos), *photo[1:])
        for (identity, label, photo), offset in zip(photos, offsets, strict=True)
    ]


@functools.lru_cache(1)
def _known_ids(location: str) -> frozenset[str]:
    data = storage.read(location)
    return frozenset(data[start : start + ID_BYTES].hex() for start in range(0, len(data), ID_BYTES))
