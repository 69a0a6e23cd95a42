"""Groups photos of one subject: bursts, other exposures, and flipped, turned or cropped copies.

A model recognises such a photo from its relatives, so a score that has them on both sides says little of new photos.
`docs/performance.md` has what these limits find, and what they cost where there is nothing to find.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.fft import dctn

from .by_class import class_means
from .dataset import Dataset, Example
from .families import families
from .neighbours import near_pairs
from .photo_index import read_index
from .records import THUMBNAIL_SIDE

# How far two photos must stand out from their neighbours: by content, by content and layout, and by layout alone.
CONTENT, BOTH, LAYOUT = 0.6, 0.45, 0.8
# Among fewer photos than this, related ones stand out less. The first two limits fall if most photos have a relative.
FULL_LIMIT_PHOTOS = 1000
# In a long burst no frame stands out, so this cosine of the content is enough.
SAME_CONTENT = 0.95
# Photos that were taken this soon after each other need only be a little alike.
BURST_SECONDS, BURST_CONTENT = 2, 0.3
LAYOUT_DIRECTIONS, LOW_FREQUENCIES = 64, 10
# Whitening evens out only a direction per so many photos. With more, all of a small set would seem unrelated.
PHOTOS_PER_DIRECTION = 20
# Nor does it magnify directions below this share of the mean variance, which hold the noise between frames.
NOISE_FLOOR = 0.3


class Clues(NamedTuple):
    """A row per photo. A family is a list of rows."""

    labels: np.ndarray
    sketches: np.ndarray
    thumbnails: np.ndarray
    taken: np.ndarray
    given: Sequence[Sequence[int]] = ()
    named: Sequence[Sequence[int]] = ()


def clues_of(examples: Sequence[Example], dataset: Dataset, sketches: np.ndarray) -> Clues:
    row_of, stored = {example.id: row for row, example in enumerate(examples)}, dataset.store.records()
    records = [stored[example.id] for example in examples]
    given, named = families(photo for photo in read_index(dataset.location) if photo.id in row_of)
    thumbnails = np.frombuffer(b"".join(record.thumbnail for record in records), np.uint8)
    return Clues(
        labels=np.unique([example.label for example in examples], return_inverse=True)[1],
        sketches=sketches,
        thumbnails=thumbnails.reshape(len(examples), -1),
        taken=np.array([record.taken for record in records]),
        given=[[row_of[identity] for identity in family] for family in given],
        named=[[row_of[identity] for identity in family] for family in named],
    )


def related_groups(clues: Clues) -> np.ndarray:
    """A group's number for each photo, counted from 0 in the order of the rows."""
    groups, sizes = DisjointSet(range(len(clues.labels))), np.bincount(clues.labels)
    for family in clues.given:
        for first, second in pairwise(family):
            groups.merge(first, second)
    # Photos of one class can all look alike, as on an inspection line, and a class must not become one group.
    largest = np.maximum(np.minimum(sizes // 2, 16), sizes // 4)[clues.labels].tolist()
    for first, second in _links(clues):
        if groups.subset_size(first) + groups.subset_size(second) <= min(largest[first], largest[second]):
            groups.merge(first, second)
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(groups[row], len(numbers)) for row in range(len(clues.labels))])


def _links(clues: Clues) -> Iterator[tuple[int, int]]:
    """Pairs of related rows, the surest first."""
    for family in clues.named:
        yield from pairwise(family)
    sketches = _within_class(clues.sketches, clues.labels)
    content = _whitened(sketches, sketches.shape[1])
    yield from dict.fromkeys(map(tuple, np.sort(_look_alikes(clues, sketches, content)).tolist()))

    by_time = np.argsort(clues.taken, kind="stable")[np.count_nonzero(clues.taken == 0) :]
    earlier, later = by_time[:-1], by_time[1:]
    is_soon = clues.taken[later] - clues.taken[earlier] <= BURST_SECONDS
    is_burst = is_soon & (np.einsum("ij,ij->i", content[earlier], content[later]) >= BURST_CONTENT)
    yield from zip(earlier[is_burst].tolist(), later[is_burst].tolist(), strict=True)


def _look_alikes(clues: Clues, sketches: np.ndarray, content: np.ndarray) -> np.ndarray:
    """Pairs of rows, the most alike first."""
    levels, ease = _exposure_blind(clues.thumbnails), min(1, math.log(len(content) + 1, FULL_LIMIT_PHOTOS))
    layout = _whitened(_within_class(levels, clues.labels), LAYOUT_DIRECTIONS)
    same = near_pairs(_unit(sketches), SAME_CONTENT)
    turned = near_pairs(_whitened(_turn_blind(levels), LAYOUT_DIRECTIONS), LAYOUT)
    by_content = near_pairs(content, CONTENT * ease)
    by_both = near_pairs(np.hstack([content, layout]) * 0.5**0.5, BOTH * ease)
    pairs = np.concatenate([found.rows for found in (same, turned, by_content, by_both)])
    # A strength of 1 is just enough.
    of_turned = np.where(turned.prominence < LAYOUT, 0, turned.prominence / LAYOUT)
    strengths = [same.cosine / SAME_CONTENT, of_turned, by_content.prominence / CONTENT, by_both.prominence / BOTH]
    strength = np.concatenate(strengths)
    is_mostly_related = 2 * len(np.unique(pairs[strength >= 1])) >= len(content)
    enough = np.count_nonzero(strength >= (ease if is_mostly_related else 1))
    return pairs[np.argsort(-strength, kind="stable")[:enough]]


def _exposure_blind(thumbnails: np.ndarray) -> np.ndarray:
    # In logarithms, another exposure only adds a constant.
    levels = np.log(thumbnails + np.float32(8))
    return _unit(levels - levels.mean(1, keepdims=True))


def _turn_blind(levels: np.ndarray) -> np.ndarray:
    """The sizes of the low frequencies, which a flip leaves alone and a quarter turn only swaps in pairs."""
    waves = np.asarray(dctn(levels.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE), axes=(1, 2), norm="ortho"))
    rows, columns = np.triu_indices(LOW_FREQUENCIES)
    across, down = np.abs(waves[:, rows, columns]), np.abs(waves[:, columns, rows])
    sizes = np.hstack([np.maximum(across, down), np.minimum(across, down)[:, rows < columns]])
    return sizes - sizes.mean(0)


def _within_class(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Without what each shares with its whole class, which is no sign of being related."""
    return vectors - class_means(vectors, labels, labels.max() + 1)[labels]


def _whitened(centred: np.ndarray, directions: int) -> np.ndarray:
    """Unit vectors in which the main directions all count alike, so that unrelated photos have a cosine near 0."""
    variances, axes = np.linalg.eigh(centred.T @ centred)
    variances, axes = variances[-directions:], axes[:, -directions:]
    floor = max(variances[-(len(centred) // PHOTOS_PER_DIRECTION + 1) :][0], NOISE_FLOOR * variances.mean(), 1e-12)
    return _unit(centred @ (axes / np.sqrt(np.maximum(variances, floor))))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6)
