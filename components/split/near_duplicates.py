"""Finds photos that are resized or recompressed copies of each other.

A k-d tree over the thumbnails' low frequencies proposes a few neighbours per photo, so no step compares all
pairs. Each proposal is then checked on the photos themselves, where a small real difference still shows.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from ..parallel import cores, map_ahead
from ..photos.decode import decode
from ..records import THUMBNAIL_SIDE, Record, RecordStore

FREQUENCIES = 4
NEIGHBOURS = 3
# Differences in grey levels out of 255. `docs/inputs.md` has the measured misses and false alarms.
THUMBNAIL_RMS = 6.0
DETAIL_SIDE, DETAIL_RMS, DETAIL_PEAK = 64, 4.5, 24.0
# Dark or flat photos are all alike in absolute terms, so the limits shrink with the contrast.
FULL_CONTRAST = 25.0


def find_copies(
    photos: Sequence[Record], originals: Sequence[Record], store: RecordStore, most: int | None = None
) -> dict[str, str]:
    """Map the id of each of `photos` that is a near copy to that of its original, checking at most `most`."""
    if not photos or not originals:
        return {}
    ours, theirs = _thumbnails(photos), _thumbnails(originals)
    # The projection is orthonormal, so two close thumbnails are at least as close in the tree.
    distances, neighbours = KDTree(_low_frequencies(theirs)).query(
        _low_frequencies(ours), NEIGHBOURS, distance_upper_bound=THUMBNAIL_RMS * THUMBNAIL_SIDE, workers=cores()
    )
    proposals: dict[int, list[int]] = {}
    for row, column in zip(*np.nonzero(np.isfinite(distances)), strict=True):
        other = neighbours[row, column]
        is_close = np.sqrt(np.mean((ours[row].astype(np.float32) - theirs[other]) ** 2)) <= THUMBNAIL_RMS
        if is_close and photos[row].id != originals[other].id:
            proposals.setdefault(row, []).append(other)

    def original_of(row: int) -> str | None:
        image = _open(photos[row], store)
        return next((originals[at].id for at in proposals[row] if _match(image, _open(originals[at], store))), None)

    rows = list(proposals)[:most]
    matches = zip(rows, map_ahead(original_of, rows, 4 * cores()), strict=True)
    return {photos[row].id: original for row, original in matches if original}


def _thumbnails(records: Sequence[Record]) -> np.ndarray:
    pixels = np.frombuffer(b"".join(record.thumbnail for record in records), np.uint8)
    return pixels.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)


def _low_frequencies(thumbnails: np.ndarray) -> np.ndarray:
    basis = np.cos(np.pi / THUMBNAIL_SIDE * np.outer(np.arange(FREQUENCIES), np.arange(THUMBNAIL_SIDE) + 0.5))
    basis = (basis / np.linalg.norm(basis, axis=1, keepdims=True)).astype(np.float32)
    return (basis @ thumbnails @ basis.T).reshape(len(thumbnails), -1)


def _open(record: Record, store: RecordStore) -> Image.Image:
    return Image.fromarray(decode(store.image(record.shard, record.offset, record.length), 8 * DETAIL_SIDE).pixels)


def _match(first: Image.Image, second: Image.Image) -> bool:
    # Resizing disturbs the finest detail, so copies of different sizes are compared more coarsely.
    side = max(1, min(DETAIL_SIDE, min(*first.size, *second.size) // (1 if first.size == second.size else 2)))
    one, two = (
        np.asarray(image.resize((side, side), Image.Resampling.BILINEAR), np.float32) for image in (first, second)
    )
    grey = np.array([0.299, 0.587, 0.114], np.float32)
    difference = (one - two) @ grey
    scale = min(1.0, max(0.1, float((one @ grey).std()) / FULL_CONTRAST))
    return bool(
        np.sqrt(np.mean(difference**2)) <= DETAIL_RMS * scale
        and np.abs(difference).max() <= DETAIL_PEAK * scale
        # JPEG keeps colour coarsely, but a red and a green photo of equal brightness are not copies.
        and np.sqrt(np.mean((one - two) ** 2)) <= 2 * DETAIL_RMS * scale
    )
