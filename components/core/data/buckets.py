"""Which split a photo belongs to. It depends on the photo (or its group) alone, never on its name or label."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from ..settings import SplitSettings

SPLITS = ("train", "eval", "test")


class Buckets(NamedTuple):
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
