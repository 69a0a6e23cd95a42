"""What a Beam worker does with one batch of files."""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from ..core.data.buckets import Buckets
from ..core.data.records import Checked, Record, RecordStore
from ..core.photos.decode import BadPhoto, NotAPhoto
from ..core.photos.picture import MAX_BYTES, size_problem
from ..core.runtime.errors import PhotomillError
from ..core.runtime.parallel import map_ahead
from ..core.sources.entry import Entry, claims_to_be_photo
from ..core.store import storage, tfrecord
from ..core.store.digests import digest
from ..core.store.many_reads import read_many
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
            path = entry.source.rpartition("!")[2] if entry.pack else entry.source
            is_other_file = (isinstance(error, NotAPhoto) or not data) and not claims_to_be_photo(path)
            checked.append(Checked(key, status="skipped" if is_other_file else "rejected", reason=str(error)))
        except MemoryError:
            raise PhotomillError(f"There is not enough memory to decode {entry.source}.") from None
    shards = map_ahead(lambda photos: _write_shard(store, photos), by_split.values())
    pending.add([record for records in shards for record in records], checked)


def _read_all(entries: list[Entry]) -> Iterator[bytes | None]:
    files = read_many([entry.span for entry in entries if entry.size <= MAX_BYTES])
    return (next(files) if entry.size <= MAX_BYTES else b"" for entry in entries)


def _write_shard(store: RecordStore, photos: list[Converted]) -> list[Record]:
    # With the lengths in the name, a shard that is made again either fits the old one's rows or has another name.
    name = f"{digest([(identity, label, len(photo.image)) for identity, label, photo in photos])}.tfrecord"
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
