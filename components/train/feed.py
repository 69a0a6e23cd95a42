"""Batches for one worker. A batch depends only on its number, so a resumed run sees what it would have seen."""

import contextlib
import functools
import math
import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.data.canvases import CanvasReader
from ..core.data.dataset import Example
from ..core.runtime.errors import PhotomillError

# The model, its activations and the staged batches need the rest.
MEMORY_SHARE = 0.5
FILL_ROWS = 1024


class Batch(NamedTuple):
    inputs: Any
    labels: Any
    weights: Any
    """0 for the rows that only fill up the last eval batch."""
    seeds: Any


class Inputs(NamedTuple):
    load: Callable[[np.ndarray], np.ndarray]
    labels: np.ndarray


class Feed:
    """Worker `rank` reads rows `rank`, `rank + ranks`, … and no others. All workers take equally many steps."""

    def __init__(self, train: Inputs, held_out: Inputs, batch_size: int, seed: int, rank: int, ranks: int) -> None:
        self.train, self.held_out, self.batch_size = train, held_out, batch_size
        self.seed, self.rank, self.ranks = seed, rank, ranks
        self.steps_per_epoch = -(-len(train.labels) // (batch_size * ranks))
        self.eval_steps = -(-len(held_out.labels) // (batch_size * ranks))
        self.order = functools.lru_cache(2)(self._shuffled)

    def train_batch(self, step: int) -> Batch:
        epoch, number = divmod(step, self.steps_per_epoch)
        # The last batch wraps around, so that one compiled shape serves every step.
        rows = self.order(epoch).take(np.arange(self.batch_size) + number * self.batch_size, mode="wrap")
        random = np.random.default_rng([self.seed, self.rank, step, 1])
        seeds = random.integers(2**30, size=(len(rows), 2), dtype=np.int32)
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
    """Keeps as many decoded photos as fit in `memory` bytes. The rest are decoded each time."""

    def __init__(self, reader: CanvasReader, examples: Sequence[Example], memory: int) -> None:
        self.reader, self.examples = reader, examples
        # Untouched pages cost nothing, so a worker pays only for the rows that it reads.
        self.kept = np.empty((min(len(examples), memory // math.prod(reader.shape)), *reader.shape), np.uint8)
        self.slots, self.used = np.full(len(examples), -1), 0
        self._lock = threading.Lock()

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        slots = self.slots[rows]
        if (slots >= 0).all():
            return self.kept[slots]
        decoded = self.reader([self.examples[row] for row in rows[slots < 0]])
        self._keep(rows[slots < 0], decoded)
        if (slots < 0).all():
            return decoded
        photos = self.kept[np.maximum(slots, 0)]
        photos[slots < 0] = decoded
        return photos

    def fill(self, rows: np.ndarray) -> None:
        """Decode `rows` in the background, so that the time spent compiling is not lost."""

        def work() -> None:
            # Training meets the same failure, and reports it.
            with contextlib.suppress(PhotomillError, OSError, RuntimeError):
                for first in range(0, min(len(rows), len(self.kept)), FILL_ROWS):
                    self(rows[first : first + FILL_ROWS])

        threading.Thread(target=work, daemon=True).start()

    def _keep(self, rows: np.ndarray, photos: np.ndarray) -> None:
        with self._lock:
            first_seen = np.unique(rows, return_index=True)[1]
            new = first_seen[self.slots[rows[first_seen]] < 0][: len(self.kept) - self.used]
            self.kept[self.used : self.used + len(new)] = photos[new]
            self.slots[rows[new]] = np.arange(self.used, self.used + len(new))
            self.used += len(new)


def memory_for_photos(processes: int) -> int:
    """This process's part of the machine's memory, or of its container's."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for file in map(Path, ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")):
        if file.exists() and file.read_text().strip().isdecimal():
            limits.append(int(file.read_text()))
    budget = min(min(limits) / processes, int(os.environ.get("PHOTOMILL_MEMORY_MB", 2**40)) * 2**20)
    return max(0, int((budget - 2 * 2**30) * MEMORY_SHARE))
