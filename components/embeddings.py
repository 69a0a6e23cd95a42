"""Embeds each photo once per encoder. Every run, date and worker shares the results."""

import functools
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from . import beam_jobs, formats, frameworks, storage
from .dataset import Example
from .devices import current_device
from .digests import digest
from .locks import lock
from .models.encoder import Encoder
from .models.trained import pack_ids, unpack_ids
from .parallel import chunks, map_ahead
from .photos.decoder import Decoder
from .photos.picture import Geometry
from .photos.pixels import centre
from .photos.standardize import standardize
from .progress import bar
from .records import RecordStore
from .settings import BeamSettings

# Written as they are ready, so a killed run loses little.
SEGMENT_PHOTOS = 1024
# A small batch stays in a CPU's cache; an accelerator needs a large one.
CPU_BATCH, ACCELERATOR_BATCH = 8, 128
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

    def of(self, encoder: Encoder, examples: Sequence[Example], rank: int = 0, ranks: int = 1) -> Embedded:
        """One row per example, computing those that are missing.

        Each of `ranks` workers starts on its own share and then goes through the others, waiting while one is
        being worked on. So all end with every row, and nobody waits for a worker that has died.
        """
        found = _Found(self.folder(encoder), [example.id for example in examples])
        found.refresh()
        new = 0
        for share in [*range(rank, ranks), *range(rank)]:
            ours = [example for example in examples if int(example.id[-8:], 16) % ranks == share]
            if any(example.id in found.missing for example in ours):
                with lock(f"{self.folder(encoder)}/locks/{share}-of-{ranks}"):
                    found.refresh()
                    missing = sorted(
                        (example for example in ours if example.id in found.missing), key=lambda example: example[2:4]
                    )
                    if missing:
                        self._compute(encoder, missing)
                        found.refresh()
                    new += len(missing)
        return Embedded(found.features, new)

    def _compute(self, encoder: Encoder, examples: list[Example]) -> None:
        folder = self.folder(encoder)
        rows = [example[:5] for example in examples]
        work = partial(_embed_segment, encoder=encoder, records=self.records, folder=folder)
        if not self.beam.is_local:
            size, before = min(SEGMENT_PHOTOS, max(64, len(rows) // beam_jobs.CLUSTER_BATCHES)), segment_names(folder)
            with beam_jobs.polled_progress(
                "Embedding photos", len(rows), lambda: (len(segment_names(folder)) - len(before)) * size
            ):
                beam_jobs.for_each_batch(work, chunks(rows, size), f"{folder}/{digest(rows)}", self.beam, 1)
            return
        segments = chunks(rows, SEGMENT_PHOTOS)
        with bar("Embedding photos", len(examples)) as show:
            for number, segment in enumerate(segments):
                work(segment, show=lambda done, before=number * SEGMENT_PHOTOS: show(before + done))


class _Found:
    """The wanted rows among the segments that exist so far."""

    def __init__(self, folder: str, ids: list[str]) -> None:
        self.folder = folder
        self.missing = {identity: row for row, identity in enumerate(ids)}
        self.features = np.empty((len(ids), 0), np.float32)
        self._read: set[str] = set()

    def refresh(self) -> None:
        names = [name for name in segment_names(self.folder) if name not in self._read]
        self._read.update(names)
        for segment in map_ahead(lambda name: formats.read_arrays(f"{self.folder}/{name}"), names, 8):
            rows = np.array([self.missing.pop(identity, -1) for identity in unpack_ids(segment["ids"])])
            if not self.features.shape[1]:
                self.features = np.empty((len(self.features), segment["features"].shape[1]), np.float32)
            self.features[rows[rows >= 0]] = segment["features"][rows >= 0]


def segment_names(folder: str) -> list[str]:
    return [name for name in storage.children(folder) if name.endswith(".npz")]


def _embed_segment(
    segment: Sequence[Any],
    encoder: Encoder,
    records: RecordStore,
    folder: str,
    show: Callable[[int], None] | None = None,
) -> None:
    # A Beam worker calls this from many threads, and the model is built only once.
    with _building:
        forward, batch_size = _forward(encoder)
    examples = [Example._make([*fields, b""]) for fields in segment]
    decoder = _decoder(records, encoder.picture.geometry)
    features = []
    for photos in map_ahead(decoder, chunks(examples, batch_size), 4):
        # The last batch is filled up, so that one compiled shape serves all.
        features.append(
            forward(np.resize(photos, (batch_size, *photos.shape[1:])) if len(photos) < batch_size else photos)
        )
        if show:
            show(min(len(segment), len(features) * batch_size))
    ids = [example[0] for example in segment]
    formats.write_arrays(
        f"{folder}/{digest(ids)}.npz", {"ids": pack_ids(ids), "features": np.concatenate(features)[: len(ids)]}
    )


@functools.lru_cache(1)
def _decoder(records: RecordStore, geometry: Geometry) -> Decoder:
    return Decoder(records, geometry, in_processes=current_device().kind != "cpu")


@functools.lru_cache(1)
def _forward(encoder: Encoder) -> tuple[Callable[[np.ndarray], np.ndarray], int]:
    keras, device, picture = frameworks.keras(), current_device(), encoder.picture
    pixels = keras.Input((picture.geometry.canvas, picture.geometry.canvas, 3), dtype="uint8")
    images = standardize(
        keras.ops.cast(centre(pixels, picture.geometry.size), "float32"), picture.mean, picture.std, keras.ops
    )
    model = keras.Model(pixels, encoder.build()(images))
    # On a CPU, XLA runs convolutions 15 times slower than TensorFlow's own kernels.
    model.jit_compile = device.backend == "JAX" or device.kind != "cpu"
    return model.predict_on_batch, CPU_BATCH if device.kind == "cpu" else ACCELERATOR_BATCH
