"""The split's output, as the later steps read it."""

from typing import NamedTuple

from ..store import formats
from .records import RecordStore


class Example(NamedTuple):
    id: str
    label: str
    shard: str
    offset: int
    length: int
    moments: bytes


class Dataset(NamedTuple):
    location: str
    store: RecordStore

    def examples(self, split: str) -> list[Example]:
        """A split's photos in the order of their ids, which is the same however they arrived."""
        return formats.read_table(f"{self.location}/{split}.parquet", Example)

    def image(self, example: Example) -> bytes:
        return self.store.image(example.shard, example.offset, example.length)

    def shards(self, split: str) -> list[str]:
        """TFRecord files that hold exactly this split."""
        return [self.store.shard(name) for name in sorted({example.shard for example in self.examples(split)})]


def labels_by_id(examples: list[Example]) -> dict[str, str]:
    return {example.id: example.label for example in examples}
