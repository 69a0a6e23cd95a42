"""Finds each vector's nearest others, without comparing all pairs once there are many."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

NEIGHBOURS = 20
# Up to this many vectors are all compared. More are put in cells, each in those of its nearest few centres.
MOST_COMPARED, CELL, CELLS_EACH = 4096, 256, 3


class Pairs(NamedTuple):
    rows: np.ndarray
    cosine: np.ndarray
    prominence: np.ndarray
    """Where the cosine lies between that of the two vectors' next nearest (0) and that of equal vectors (1)."""


def near_pairs(vectors: np.ndarray, least_cosine: float) -> Pairs:
    """`vectors` have a length of 1. A pair can occur more than once."""
    background, found = np.zeros(len(vectors), np.float32), []
    for rows in _cells(vectors):
        cell = vectors[rows]
        cosines = cell @ cell.T
        np.fill_diagonal(cosines, -1)
        # Most vectors have nothing near enough, and sorting theirs would take most of the time.
        has_near = cosines.max(1) >= least_cosine
        asking, cosines = rows[has_near], cosines[has_near]
        crowd = np.partition(cosines, -NEIGHBOURS)[:, -NEIGHBOURS] if len(rows) > NEIGHBOURS else np.zeros(len(asking))
        background[asking] = np.maximum(background[asking], crowd)
        ours, theirs = np.nonzero(cosines >= np.maximum(crowd, least_cosine)[:, None])
        # Equal vectors all tie, and would give every pair.
        is_kept = np.arange(len(ours)) - np.searchsorted(ours, ours) < NEIGHBOURS
        ours, theirs = ours[is_kept], theirs[is_kept]
        found.append((asking[ours], rows[theirs], cosines[ours, theirs]))
    first, second, cosine = map(np.concatenate, zip(*found, strict=True))
    usual = np.maximum(background[first], background[second])
    return Pairs(np.column_stack([first, second]), cosine, (cosine - usual) / (1.001 - usual))


def _cells(vectors: np.ndarray) -> Iterator[np.ndarray]:
    if len(vectors) <= MOST_COMPARED:
        yield np.arange(len(vectors))
        return
    centres, parts = vectors[::CELL], np.array_split(vectors, len(vectors) // MOST_COMPARED)
    nearest = np.concatenate(
        [np.argpartition(part @ centres.T, -CELLS_EACH)[:, -CELLS_EACH:].ravel() for part in parts]
    )
    by_cell = np.argsort(nearest, kind="stable") // CELLS_EACH
    for rows in np.split(by_cell, np.cumsum(np.bincount(nearest))[:-1]):
        yield from (rows[first : first + MOST_COMPARED] for first in range(0, len(rows), MOST_COMPARED))
