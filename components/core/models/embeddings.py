"""Embeds each photo once per encoder. Every run, date and worker shares the results."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from ..data.canvases import CanvasReader
from ..data.dataset import Example
from ..data.ids import pack_ids, unpack_ids
from ..data.records import RecordStore
from ..runtime.parallel import chunks, map_ahead
from ..runtime.progress import bar, polled_bar
from ..settings import CLUSTER_BATCHES, BeamSettings
from ..store import formats, storage
from ..store.digests import digest
from ..store.locks import lock
from .encoder import Encoder
from .inference import Forward, forward_of

# Written as they are ready, so a killed run loses little.
SEGMENT_PHOTOS = 1024
# Ends the names of segments that may have been computed in bfloat16.
ROUGH = ".rough.npz"
_building = threading.Lock()


class Embedded(NamedTuple):
    features: np.ndarray
    new: int


class Embeddings(NamedTuple):
    location: str
    records: RecordStore
    beam: BeamSettings = BeamSettings()

    def folder(self, encoder: Encoder) -> str:
        return f"{self.location}/{encoder.key}"

    def of(
        self, encoder: Encoder, examples: Sequence[Example], rank: int = 0, ranks: int = 1, exact: bool = True
    ) -> Embedded:
        """One row per example, computing those that are missing.

        `exact` rows are the served model's own, as scoring needs. Others can be off by 2%, which fitting does not
        notice, and take half the time.

        Each of `ranks` workers starts on its own share and then goes through the others, waiting while one is
        being worked on. So all end with every row, and nobody waits for a worker that has died.
        """
        found = _Found(self.folder(encoder), [example.id for example in examples], exact)
        new = 0
        for share in [*range(rank, ranks), *range(rank)]:
            ours = [example for example in examples if int(example.id[-8:], 16) % ranks == share]
            with found.turn_for(ours, share, ranks) as missing:
                if missing:
                    self._compute(encoder, missing, exact)
                    found.refresh()
                new += len(missing)
        return Embedded(found.features, new)

    def add_while(self, go_on: Callable[[], bool], encoder: Encoder, examples: Sequence[Example], exact: bool) -> int:
        """Compute missing rows in this process while `go_on()`, and say how many."""
        if not go_on():
            return 0
        folder = self.folder(encoder)
        with _Found(folder, [example.id for example in examples], exact).turn_for(examples) as missing:
            segments = takewhile(lambda _: go_on(), chunks(missing, SEGMENT_PHOTOS))
            return sum(_embed_segment(rows, encoder, exact, self.records, folder, go_on=go_on) for rows in segments)

    def _compute(self, encoder: Encoder, examples: list[Example], exact: bool) -> None:
        folder, rows = self.folder(encoder), [example._replace(moments="") for example in examples]
        work = partial(_embed_segment, encoder=encoder, exact=exact, records=self.records, folder=folder)
        if self.beam.is_local:
            with bar("Embedding photos", len(rows)) as show:
                for number, segment in enumerate(chunks(rows, SEGMENT_PHOTOS)):
                    work(segment, show=lambda done, before=number * SEGMENT_PHOTOS: show(before + done))
            return
        import apache_beam as beam

        from ..runtime.beam_jobs import beam_pipeline, reporting
        from ..store.batches import CreateBatches

        size, before = min(SEGMENT_PHOTOS, max(64, len(rows) // CLUSTER_BATCHES)), segment_names(folder)
        with (
            polled_bar("Embedding photos", len(rows), lambda: (len(segment_names(folder)) - len(before)) * size),
            beam_pipeline(self.beam) as pipeline,
        ):
            _ = pipeline | CreateBatches(chunks(rows, size), f"{folder}/{digest(rows)}") | beam.Map(reporting, work)
        storage.remove(f"{folder}/{digest(rows)}")


class _Found:
    """The wanted rows among the segments that exist so far."""

    def __init__(self, folder: str, ids: list[str], exact: bool) -> None:
        self.folder, self.exact = folder, exact
        self.missing = {identity: row for row, identity in enumerate(ids)}
        self.features = np.empty((len(ids), 0), np.float32)
        self._read: set[str] = set()
        self.refresh()

    @contextmanager
    def turn_for(self, examples: Sequence[Example], share: int = 0, shares: int = 1) -> Iterator[list[Example]]:
        """Those that are missing, in the order of their records. Nobody else computes them meanwhile."""
        if not any(example.id in self.missing for example in examples):
            yield []
            return
        with lock(f"{self.folder}/locks/{share}-of-{shares}"):
            self.refresh()
            yield sorted((example for example in examples if example.id in self.missing), key=lambda row: row[2:4])

    def refresh(self) -> None:
        usable = (name for name in segment_names(self.folder) if not (self.exact and name.endswith(ROUGH)))
        names = [name for name in usable if name not in self._read]
        self._read.update(names)
        for segment in formats.read_all_arrays([f"{self.folder}/{name}" for name in names]):
            rows = np.array([self.missing.pop(identity, -1) for identity in unpack_ids(segment["ids"])])
            if not self.features.shape[1]:
                self.features = np.empty((len(self.features), segment["features"].shape[1]), np.float32)
            self.features[rows[rows >= 0]] = segment["features"][rows >= 0]


def segment_names(folder: str) -> list[str]:
    return [name for name in storage.children(folder) if name.endswith(".npz")]


def _embed_segment(
    segment: Sequence[Any],
    encoder: Encoder,
    exact: bool,
    records: RecordStore,
    folder: str,
    show: Callable[[int], None] = lambda done: None,
    go_on: Callable[[], bool] = lambda: True,
) -> int:
    # A Beam worker calls this from many threads, and the model is built only once.
    with _building:
        forward, decoder = _tools(encoder, exact, records)
    examples, features = segment, []
    for photos in map_ahead(decoder, chunks(examples, forward.batch_size), 4):
        features.append(forward.features(photos))
        show(sum(map(len, features)))
        if not go_on():
            break
    ids = [example.id for example in examples[: sum(map(len, features))]]
    formats.write_arrays(
        f"{folder}/{digest(ids)}{'.npz' if exact else ROUGH}",
        {"ids": pack_ids(ids), "features": np.concatenate(features)},
    )
    return len(ids)


@functools.lru_cache(1)
def _tools(encoder: Encoder, exact: bool, records: RecordStore) -> tuple[Forward, CanvasReader]:
    forward = forward_of(encoder, exact)
    return forward, CanvasReader(records, encoder.picture.geometry, in_processes=not forward.on_cpu)
