"""The three splits: which one a photo belongs to, and reading one as the later steps do."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from ..settings import SplitSettings
from ..store import formats
from .records import Record, RecordStore

SPLITS = ("train", "eval", "test")
MARKS = 128


class Buckets(NamedTuple):
    """A split depends on the photo (or its group) alone, never on its name or label."""

    eval: int
    test: int
    given: tuple[str, ...]
    """The splits that the user's own folders or columns name."""

    @classmethod
    def of(cls, settings: SplitSettings, given: Iterable[str]) -> "Buckets":
        return cls(settings.eval, settings.test, tuple(sorted(set(given) - {""})))

    def split(self, identity: str, group: str = "", given: str = "") -> str:
        key = hashlib.sha256(group.encode()).hexdigest() if group else identity
        bucket = int(key[:16], 16) % 100
        hashed = "test" if bucket < self.test else "eval" if bucket < self.test + self.eval else "train"
        if not given or self.given == ("train",):
            return hashed
        # A missing split is made without moving any held-out photo into training.
        if given == "eval" and "test" not in self.given:
            return "test" if bucket < 50 else "eval"
        if given == "train" and "eval" not in self.given and hashed == "eval":
            return "eval"
        return given


class Example(NamedTuple):
    id: str
    label: str
    shard: str
    offset: int
    length: int
    moments: bytes

    @classmethod
    def of(cls, record: Record, label: str) -> "Example":
        return cls(record.id, label, record.shard, record.offset, record.length, record.moments)


class Dataset(NamedTuple):
    location: str
    store: RecordStore

    def examples(self, split: str) -> list[Example]:
        """A split's photos in the order of their ids, which is the same however they arrived."""
        return formats.read_table(f"{self.location}/{split}.parquet", Example)

    def marks(self) -> list[str]:
        """Stands for the training split. Ids are hashes, so two splits share about as much of this as of all."""
        return [f"{example.id[:12]} {example.label}" for example in self.examples("train")[:MARKS]]

    def image(self, example: Example) -> bytes:
        return self.store.image(example.shard, example.offset, example.length)

    def shards(self, split: str) -> list[str]:
        """TFRecord files that hold exactly this split."""
        return [self.store.shard(name) for name in sorted({example.shard for example in self.examples(split)})]


def labels_by_id(examples: list[Example]) -> dict[str, str]:
    return {example.id: example.label for example in examples}
