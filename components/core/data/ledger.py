"""A run's labels, and what its model said of each photo without having been fitted on it.

A version keeps the ledger of its run. The gate judges later models and labels by that, so it needs neither the old
photos nor the old work directory.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..store import formats
from .by_class import class_sums

# These are stored as numbers into their few distinct values.
TEXTS = ("labels", "days", "predicted")


@dataclass(frozen=True)
class Ledger:
    """A row per photo."""

    ids: np.ndarray
    """See `short_ids`."""
    labels: np.ndarray
    days: np.ndarray
    predicted: np.ndarray
    """Empty where there is no prediction."""
    suspicion: np.ndarray
    groups: np.ndarray
    is_test: np.ndarray
    is_own: np.ndarray
    """Whether the prediction is this model's, and not that of a stand-in or of a head that has been updated since."""
    is_leaked: np.ndarray
    """In test, and related to a photo that the model was fitted on."""

    @classmethod
    def unjudged(cls, ids: Iterable[str], labels: Iterable[str], days: Iterable[str]) -> Self:
        """Of photos that stand alone and have no predictions yet."""
        short = short_ids(ids)
        return cls(
            ids=short,
            labels=np.array([*labels], str),
            days=np.array([*days], str),
            predicted=np.full(len(short), ""),
            suspicion=np.zeros(len(short), np.float32),
            groups=np.arange(len(short)),
            is_test=np.zeros(len(short), bool),
            is_own=np.zeros(len(short), bool),
            is_leaked=np.zeros(len(short), bool),
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, **{name: column[rows] for name, column in vars(self).items()})

    @property
    def is_right(self) -> np.ndarray:
        return self.predicted == self.labels

    @property
    def is_judged(self) -> np.ndarray:
        return self.predicted != ""

    def beside(self, other: Self) -> tuple[Self, Self]:
        """The photos that both have, as each has them, in one order."""
        _, ours, theirs = np.intersect1d(self.ids, other.ids, assume_unique=True, return_indices=True)
        return self[ours], other[theirs]

    def answered(self, probabilities: np.ndarray, classes: list[str]) -> Self:
        """With a model's answers. A name can stand for several of its classes, and an empty one is never answered."""
        names, ids = np.unique(classes, return_inverse=True)
        merged = class_sums(probabilities.T, ids, len(names)).T * (names != "")
        merged /= merged.sum(1, keepdims=True) + 1e-30
        is_label = self.labels[:, None] == names
        suspicion = (1 + np.where(is_label, 0, merged).max(1) - (merged * is_label).sum(1)) / 2
        return replace(self, predicted=names[merged.argmax(1)], suspicion=suspicion, is_own=np.ones(len(self), bool))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])})

    def renamed(self, names: Mapping[str, str]) -> Self:
        def under_new_names(column: np.ndarray) -> np.ndarray:
            old, rows = np.unique(column, return_inverse=True)
            return np.array([names.get(name, name) for name in old.tolist()], str)[rows]

        return replace(self, labels=under_new_names(self.labels), predicted=under_new_names(self.predicted))

    def save(self, location: str) -> None:
        arrays = dict(vars(self))
        for name in TEXTS:
            arrays[f"{name}_values"], rows = np.unique(arrays[name], return_inverse=True)
            arrays[name] = rows.astype(np.int32)
        formats.write_arrays(location, arrays)

    @classmethod
    def load(cls, location: str) -> Self:
        arrays = formats.read_arrays(location)
        for name in TEXTS:
            arrays[name] = arrays.pop(f"{name}_values")[arrays[name]]
        return cls(**arrays)


def short_ids(ids: Iterable[str]) -> np.ndarray:
    """The last 64 bits of each, which tell a source's photos apart."""
    return np.array([int(identity[-16:], 16) for identity in ids], np.uint64)
