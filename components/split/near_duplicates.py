"""Finds photos that are resized or recompressed copies of each other.

A k-d tree over the thumbnails' low frequencies proposes a few neighbours per photo, so no step compares all
pairs. Each proposal is then checked on the photos themselves, where a small real difference still shows.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from ..core.data.canvases import decoded_record
from ..core.data.records import THUMBNAIL_SIDE, Record, RecordStore, read_tables
from ..core.runtime.parallel import chunks, cores, map_ahead
from ..core.store import formats
from ..core.store.keys import code_tag, digest

FREQUENCIES = 4
NEIGHBOURS = 3
QUERIES_AT_ONCE = 4096
# Differences in grey levels out of 255. `docs/performance.md` has the measured misses and false alarms.
THUMBNAIL_RMS = 6.0
DETAIL_SIDE, DETAIL_RMS, DETAIL_PEAK = 64, 4.5, 24.0
# Dark or flat photos are all alike in absolute terms, so the limits shrink with the contrast.
FULL_CONTRAST = 25.0
# A photo, and those that it may be a copy of.
Proposal = tuple[Record, list[Record]]


class Compared(NamedTuple):
    photo: str
    original: str
    is_copy: bool


class CopyFinder:
    """Comparing a pair takes two decodes, so the answer is kept for later runs."""

    def __init__(self, store: RecordStore) -> None:
        self.store, self._folder = store, f"{store.location}/compared{code_tag('near_duplicates')}"
        self._known = {(row.photo, row.original): row.is_copy for row in read_tables(self._folder, Compared)}
        self._new: list[Compared] = []

    def find(self, photos: Sequence[Record], originals: Sequence[Record], most: int | None = None) -> dict[str, str]:
        """Map the id of each of `photos` that is a near copy to that of its original, checking at most `most`."""
        proposals = list(islice(_proposals(photos, originals), most)) if photos and originals else []
        matches = zip(proposals, map_ahead(self._original_among, proposals, 4 * cores()), strict=True)
        return {photo.id: original for (photo, _), original in matches if original}

    def save(self) -> None:
        if rows := sorted(self._new):
            formats.write_table(f"{self._folder}/{digest(rows)}.parquet", Compared, rows)

    def _original_among(self, proposal: Proposal) -> str | None:
        (photo, candidates), image = proposal, None
        for other in candidates:
            if (pair := (photo.id, other.id)) not in self._known:
                image = image or _open(photo, self.store)
                self._known[pair] = _match(image, _open(other, self.store))
                self._new.append(Compared(*pair, self._known[pair]))
            if self._known[pair]:
                return other.id
        return None


def _proposals(photos: Sequence[Record], originals: Sequence[Record]) -> Iterator[Proposal]:
    theirs = _thumbnails(originals)
    # The projection is orthonormal, so two close thumbnails are at least as close in the tree.
    tree, radius = KDTree(_low_frequencies(theirs)), THUMBNAIL_RMS * THUMBNAIL_SIDE
    for part in chunks(photos, QUERIES_AT_ONCE):
        ours = _thumbnails(part)
        points = _low_frequencies(ours)
        distances, neighbours = tree.query(points, NEIGHBOURS, distance_upper_bound=radius, workers=cores())
        rows, others = np.nonzero(np.isfinite(distances))[0], neighbours[np.isfinite(distances)]
        is_close = np.linalg.norm(ours[rows].astype(np.float32) - theirs[others], axis=1) <= radius
        found = defaultdict(list)
        for row, other in zip(rows[is_close].tolist(), others[is_close].tolist(), strict=True):
            if part[row].id != originals[other].id:
                found[row].append(originals[other])
        yield from ((part[row], candidates) for row, candidates in found.items())


def _thumbnails(records: Sequence[Record]) -> np.ndarray:
    pixels = np.frombuffer(b"".join(record.thumbnail for record in records), np.uint8)
    return pixels.reshape(len(records), -1)


def _low_frequencies(thumbnails: np.ndarray) -> np.ndarray:
    basis = np.cos(np.pi / THUMBNAIL_SIDE * np.outer(np.arange(FREQUENCIES), np.arange(THUMBNAIL_SIDE) + 0.5))
    basis = (basis / np.linalg.norm(basis, axis=1, keepdims=True)).astype(np.float32)
    return thumbnails.astype(np.float32) @ np.kron(basis, basis).T


def _open(record: Record, store: RecordStore) -> Image.Image:
    return Image.fromarray(decoded_record(store, record, 8 * DETAIL_SIDE))


def _match(first: Image.Image, second: Image.Image) -> bool:
    # Resizing disturbs the finest detail, so copies of different sizes are compared more coarsely.
    side = max(1, min(DETAIL_SIDE, min(*first.size, *second.size) // (1 if first.size == second.size else 2)))
    small = (image.resize((side, side), Image.Resampling.BILINEAR) for image in (first, second))
    one, two = (np.asarray(image, np.float32) for image in small)
    grey = np.array([0.299, 0.587, 0.114], np.float32)
    difference = (one - two) @ grey
    scale = min(1.0, max(0.1, float((one @ grey).std()) / FULL_CONTRAST))
    return bool(
        np.sqrt(np.mean(difference**2)) <= DETAIL_RMS * scale
        and np.abs(difference).max() <= DETAIL_PEAK * scale
        # JPEG keeps colour coarsely, but a red and a green photo of equal brightness are not copies.
        and np.sqrt(np.mean((one - two) ** 2)) <= 2 * DETAIL_RMS * scale
    )
