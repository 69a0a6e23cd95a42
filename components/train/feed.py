"""Batches for one worker. A batch depends only on its number, so a resumed run sees what it would have seen."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .. import storage
from ..dataset import Dataset, Example
from ..parallel import REQUESTS, cores
from ..photos.picture import Geometry
from ..photos.pixels import on_canvas

# The model, its activations and the staged batches need the rest.
MEMORY_SHARE = 0.5


class Batch(NamedTuple):
    inputs: Any
    labels: Any
    weights: Any
    """0 for the rows that only fill up the last eval batch."""
    seeds: Any


class Rows(NamedTuple):
    load: Callable[[np.ndarray], np.ndarray]
    labels: np.ndarray


class Feed:
    """Worker `rank` reads rows `rank`, `rank + ranks`, … and no others. All workers take equally many steps."""

    def __init__(self, train: Rows, held_out: Rows, batch_size: int, seed: int, rank: int = 0, ranks: int = 1) -> None:
        self.train, self.held_out, self.batch_size = train, held_out, batch_size
        self.seed, self.rank, self.ranks = seed, rank, ranks
        self.steps_per_epoch = -(-len(train.labels) // (batch_size * ranks))
        self.eval_steps = -(-len(held_out.labels) // (batch_size * ranks))
        self._order = functools.lru_cache(2)(self._shuffled)

    def train_batch(self, step: int) -> Batch:
        epoch, number = divmod(step, self.steps_per_epoch)
        # The last batch wraps around, so that one compiled shape serves every step.
        rows = self._order(epoch).take(np.arange(self.batch_size) + number * self.batch_size, mode="wrap")
        seeds = np.random.default_rng([self.seed, self.rank, step, 1]).integers(
            2**30, size=(len(rows), 2), dtype=np.int32
        )
        return Batch(self.train.load(rows), self.train.labels[rows], np.ones(len(rows), np.float32), seeds)

    def eval_batch(self, number: int) -> Batch:
        rows = (np.arange(self.batch_size) + number * self.batch_size) * self.ranks + self.rank
        is_real = rows < len(self.held_out.labels)
        rows = np.where(is_real, rows, self.rank % len(self.held_out.labels))
        seeds = np.zeros((len(rows), 2), np.int32)
        return Batch(self.held_out.load(rows), self.held_out.labels[rows], is_real.astype(np.float32), seeds)

    def _shuffled(self, epoch: int) -> np.ndarray:
        ours = np.arange(self.rank, len(self.train.labels), self.ranks)
        return np.random.default_rng([self.seed, self.rank, epoch]).permutation(ours)


class PhotoLoader:
    """Decodes photos on all cores, and keeps as many as fit in `memory` bytes. The rest are decoded each time."""

    def __init__(self, dataset: Dataset, examples: Sequence[Example], geometry: Geometry, memory: int) -> None:
        self.dataset, self.examples, self.geometry = dataset, examples, geometry
        self.shape = (geometry.canvas, geometry.canvas, 3)
        self.capacity = memory // int(np.prod(self.shape))
        self.kept: dict[int, np.ndarray] = {}
        self._pool = ThreadPoolExecutor(cores() if storage.is_local(dataset.store.location) else REQUESTS)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        decoding = {row: self._pool.submit(self._decode, row) for row in rows.tolist() if row not in self.kept}
        photos = [decoding[row].result() if row in decoding else self.kept[row] for row in rows.tolist()]
        return np.stack(photos)

    def _decode(self, row: int) -> np.ndarray:
        pixels = on_canvas(self.dataset.image(self.examples[row]), self.geometry)
        if len(self.kept) < self.capacity:
            self.kept[row] = pixels
        return pixels


def memory_for_photos(processes: int) -> int:
    """This process's part of the machine's memory, or of its container's."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for file in map(Path, ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")):
        if file.exists() and file.read_text().strip().isdecimal():
            limits.append(int(file.read_text()))
    budget = min(min(limits) / processes, int(os.environ.get("PHOTOMILL_MEMORY_MB", 2**40)) * 2**20)
    return max(0, int((budget - 2 * 2**30) * MEMORY_SHARE))
