"""Stored embeddings, which every run, date and worker shares: a folder per encoder, and a file per segment.

`exact` rows are the served model's own, as scoring needs. Others can be off by 2%, which fitting does not notice,
and take half the time.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..data.dataset import Example
from ..runtime.errors import DamagedFile
from ..runtime.progress import count
from ..store import formats, storage
from ..store.keys import digest, digests_in
from .catalog import describe
from .encoder import Encoder

EXACT, ROUGH = ".npz", ".rough.npz"


class Embedded(NamedTuple):
    rows: np.ndarray
    """Positions among the examples that were asked for."""
    features: np.ndarray


def gathered(
    batches: Iterable[Embedded], photos: int, reduce: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> np.ndarray:
    """`reduce(features)` with a row per photo, in order. The features themselves need not all fit in memory."""
    result = np.empty(0)
    for rows, features in batches:
        reduced = reduce(features)
        if not len(result):
            result = np.empty((photos, *reduced.shape[1:]), reduced.dtype)
        result[rows] = reduced
    return result


class EmbeddingStore(NamedTuple):
    location: str

    def folder(self, encoder: Encoder) -> str:
        return f"{self.location}/{encoder.key}"

    def require(self, encoder_key: str, examples: Sequence[Example]) -> None:
        """Raises `DamagedFile` if any of the examples has no row."""
        folder = f"{self.location}/{encoder_key}"
        if lost := {example.id for example in examples} - ids_in(_segments_in(folder)):
            raise DamagedFile(folder, f"it lacks {count(len(lost), 'embedding')}")

    def segments(self, encoder: Encoder, exact: bool = False) -> list[str]:
        return [file for file in _segments_in(self.folder(encoder)) if not (exact and file.endswith(ROUGH))]

    def batches(self, encoder: Encoder, examples: Sequence[Example], exact: bool) -> Iterator[Embedded]:
        """What is stored of the examples, a segment at a time."""
        missing = {example.id: row for row, example in enumerate(examples)}
        for segment in formats.read_all_arrays(self.segments(encoder, exact)):
            rows = np.array([missing.pop(identity, -1) for identity in formats.unpack_ids(segment["ids"])])
            if (rows >= 0).any():
                yield Embedded(rows[rows >= 0], segment["features"][rows >= 0].astype(np.float32, copy=False))

    def add(self, encoder: Encoder, ids: list[str], features: np.ndarray, exact: bool) -> None:
        location = f"{self.folder(encoder)}/{digest(ids)}{EXACT if exact else ROUGH}"
        if describe(encoder.backbone).pools_patches and not exact:
            features = features.astype(np.float16)
        formats.write_arrays(location, {"ids": formats.pack_ids(ids), "features": features})

    def unused(self, ids: set[str], encoders: set[str] | None) -> Iterator[str]:
        """What holds none of these photos, and what any other encoder made. None spares every encoder."""
        for key in digests_in(self.location):
            folder = f"{self.location}/{key}"
            if encoders is None or key in encoders:
                yield from (segment for segment in _segments_in(folder) if ids.isdisjoint(ids_in([segment])))
            else:
                yield folder


def ids_in(segments: Sequence[str]) -> set[str]:
    packed = (arrays["ids"] for arrays in formats.read_all_arrays(segments, only=["ids"]))
    return {identity for ids in packed for identity in formats.unpack_ids(ids)}


def _segments_in(folder: str) -> list[str]:
    return [f"{folder}/{name}" for name in storage.children(folder) if name.endswith(EXACT)]
