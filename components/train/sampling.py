"""Takes rows of a long array: a few at a time, or a sample."""

from collections.abc import Iterator

import numpy as np

ROWS_AT_ONCE = 2048


def parts(rows: np.ndarray) -> Iterator[slice]:
    return (slice(first, first + ROWS_AT_ONCE) for first in range(0, len(rows), ROWS_AT_ONCE))


def sample_of(labels: np.ndarray, photos: int) -> np.ndarray:
    """About so many rows, or all. Each class has its share of them, and at least one."""
    spaced = np.linspace(0, len(labels), min(photos, len(labels)), endpoint=False, dtype=int)
    by_class = np.argsort(labels, kind="stable")
    return np.sort(by_class[np.union1d(spaced, np.unique(labels[by_class], return_index=True)[1])])
