"""Gives each split TFRecord files that hold its photos and nothing else."""

from collections import defaultdict
from collections.abc import Sequence

from ..core.data.dataset import Example
from ..core.data.records import SUBSETS, Record, RecordStore
from ..core.runtime.parallel import map_ahead
from ..core.store import formats, storage, tfrecord
from ..core.store.keys import digest


def place(photos: Sequence[tuple[Record, str]], store: RecordStore) -> list[Example]:
    """Examples for (record, label) pairs, in the order of their ids.

    A converted shard serves as it is when all of it belongs here under the labels that it has. Otherwise the
    photos that do belong are copied into a new shard, which later runs find by its name.
    """
    by_shard = defaultdict(list)
    for record, label in sorted(photos):
        by_shard[record.shard].append((record, label))
    shards = map_ahead(lambda part: _place(part, store), by_shard.values(), 4)
    return sorted(example for shard in shards for example in shard)


def _place(photos: list[tuple[Record, str]], store: RecordStore) -> list[Example]:
    source = photos[0][0]
    if len(photos) == source.shard_size and all(record.label == label for record, label in photos):
        return [Example.of(record, label) for record, label in photos]

    members = [(record.id, label, record.length) for record, label in photos]
    name = f"{SUBSETS}/{digest(members)}"
    # Releases up to 0.2.0 left the lengths out of the name.
    for known in (name, f"{SUBSETS}/{digest([(record.id, label) for record, label in photos])}"):
        if all(storage.exists(store.shard(known + suffix)) for suffix in (".parquet", ".tfrecord")):
            return formats.read_table(store.shard(f"{known}.parquet"), Example)

    whole = store.image(source.shard, 0, max(record.offset + record.length for record, _ in photos))
    images = ((record.id, label, whole[record.offset : record.offset + record.length]) for record, label in photos)
    pieces, offsets = tfrecord.shard(images)
    storage.write(store.shard(f"{name}.tfrecord"), *pieces)
    examples = [
        Example(record.id, label, f"{name}.tfrecord", offset, record.length, record.moments)
        for (record, label), offset in zip(photos, offsets, strict=True)
    ]
    formats.write_table(store.shard(f"{name}.parquet"), Example, examples)
    return examples
