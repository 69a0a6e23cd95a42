"""Computes the embeddings that a store lacks, on this machine or on a Beam cluster."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..data.canvases import CanvasReader
from ..data.dataset import Example
from ..data.records import RecordStore
from ..runtime.errors import PhotomillError
from ..runtime.parallel import chunks, map_ahead
from ..runtime.progress import bar, polled_bar
from ..settings import CLUSTER_BATCHES, BeamSettings
from ..store import storage
from ..store.keys import digest
from ..store.locks import lock
from .embedding_store import Embedded, EmbeddingStore, gathered, ids_in
from .encoder import Encoder
from .inference import Forward, forward_of

# Segments are written as they are ready, so a killed run loses little.
SEGMENT_PHOTOS = 1024
_building = threading.Lock()


class _Work(NamedTuple):
    encoder: Encoder
    exact: bool
    records: RecordStore
    store: EmbeddingStore

    def embed(self, segment: Sequence[Example], show: Callable[[int], None] = lambda done: None) -> None:
        # A Beam worker calls this from many threads, and the model is built only once.
        with _building:
            forward, read = _tools(self)
        features = []
        for photos in map_ahead(read, chunks(segment, forward.batch_size), 4):
            features.append(forward.features(photos))
            show(sum(map(len, features)))
        self.store.add(self.encoder, [example.id for example in segment], np.concatenate(features), self.exact)


@functools.lru_cache(1)
def _tools(work: _Work) -> tuple[Forward, CanvasReader]:
    forward = forward_of(work.encoder, work.exact)
    return forward, CanvasReader(work.records, work.encoder.picture.geometry, in_processes=not forward.on_cpu)


@dataclass
class Embedder:
    store: EmbeddingStore
    records: RecordStore
    beam: BeamSettings
    new: int = 0
    """Photos that it has embedded so far."""

    def features(self, encoder: Encoder, examples: Sequence[Example], exact: bool = True) -> np.ndarray:
        """One row per example."""
        return gathered(self.batches(encoder, examples, exact), len(examples))

    def batches(self, encoder: Encoder, examples: Sequence[Example], exact: bool) -> Iterator[Embedded]:
        """Each example once. The embed step has stored them, unless they were lost or the backbone is newer."""
        wanted = np.arange(len(examples))
        for _ in range(2):
            is_missing = np.ones(len(wanted), bool)
            for rows, features in self.store.batches(encoder, [examples[row] for row in wanted.tolist()], exact):
                is_missing[rows] = False
                yield Embedded(wanted[rows], features)
            wanted = wanted[is_missing]
            if not len(wanted):
                return
            self.add_missing(encoder, [examples[row] for row in wanted.tolist()], exact)
        raise PhotomillError(f"Embeddings keep vanishing from {self.store.folder(encoder)}.")

    def add_missing(
        self, encoder: Encoder, examples: Sequence[Example], exact: bool = True, rank: int = 0, ranks: int = 1
    ) -> None:
        """Each of `ranks` workers starts on its own share and then goes through the others, waiting while one is
        being worked on. So all end with every row stored, and nobody waits for a worker that has died.
        """
        read, stored, embed = set(), set(), self._embed_here if self.beam.is_local else self._embed_on_cluster

        def missing_from(share: int) -> list[Example]:
            unread = sorted(set(self.store.segments(encoder, exact)) - read)
            read.update(unread)
            stored.update(ids_in(unread))
            return [one for one in examples if one.id not in stored and int(one.id[-8:], 16) % ranks == share]

        for share in filter(missing_from, [*range(rank, ranks), *range(rank)]):
            with lock(f"{self.store.folder(encoder)}/locks/{share}-of-{ranks}"):
                if missing := sorted(missing_from(share), key=lambda example: (example.shard, example.offset)):
                    embed(_Work(encoder, exact, self.records, self.store), missing)
                    self.new += len(missing)

    def _embed_here(self, work: _Work, examples: list[Example]) -> None:
        with bar("Embedding photos", len(examples)) as show:
            for number, segment in enumerate(chunks(examples, SEGMENT_PHOTOS)):
                work.embed(segment, lambda done, before=number * SEGMENT_PHOTOS: show(before + done))

    def _embed_on_cluster(self, work: _Work, examples: list[Example]) -> None:
        import apache_beam as beam

        from ..runtime.beam_jobs import beam_pipeline, reporting
        from ..store.batches import CreateBatches

        size = min(SEGMENT_PHOTOS, max(64, len(examples) // CLUSTER_BATCHES))
        # Batches travel as JSON, which cannot hold the moments' bytes.
        batches = chunks([example._replace(moments="") for example in examples], size)
        segments = partial(self.store.segments, work.encoder)
        file, before = f"{self.store.folder(work.encoder)}/{digest(batches)}", len(segments())
        progress = polled_bar("Embedding photos", len(examples), lambda: (len(segments()) - before) * size)
        with progress, beam_pipeline(self.beam) as pipeline:
            _ = pipeline | CreateBatches(batches, file) | "EmbedPhotos" >> beam.Map(reporting, work.embed)
        storage.remove(file)
