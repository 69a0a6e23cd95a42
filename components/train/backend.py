"""What the training loop needs from a backend and its distribution strategy."""

import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.runtime.devices import Device
from ..core.runtime.parallel import map_ahead
from .feed import Batch, Feed

if TYPE_CHECKING:
    from .classifier import Classifier

STAGING_THREADS, STAGED_BATCHES = 4, 6


class Backend(ABC):
    device: Device
    replicas = local_replicas = 1
    """Devices whose gradients are averaged in one step: in all, and in this process."""
    rank, ranks = 0, 1
    """Which part of the data this process feeds."""

    @abstractmethod
    def session(self, *arguments: Any) -> "Session": ...

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def to_device(self, batch: Batch) -> Any:
        return batch

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum over all workers."""
        return values

    def peak_device_memory(self) -> int | None:
        return None

    def close(self) -> None:  # noqa: B027
        """No more is asked of the other workers."""


class Session(ABC):
    """One model being trained. Totals are summed over all workers."""

    def __init__(self, backend: Any, model: "Classifier", optimizer: Any, feed: Feed, steps: range) -> None:
        self.backend, self.model, self.optimizer, self.feed = backend, model, optimizer, feed
        self.batches = Staged(feed.train_batch, backend.to_device, steps)
        self.step, self.score = self.compile()

    @abstractmethod
    def compile(self) -> tuple[Any, Any]:
        """The functions that train on a batch, and score one."""

    def train(self, steps: range, after_step: Callable[[int], None]) -> np.ndarray:
        totals = []
        for step, batch in zip(steps, self.batches.take(len(steps)), strict=True):
            totals.append(self.step(batch))
            after_step(step)
        return np.sum(totals, 0)

    def evaluate(self) -> np.ndarray:
        return np.sum([self.score(batch) for batch in self.eval_batches()], 0)

    @abstractmethod
    def synchronize(self) -> None:
        """Bring the Keras variables up to date, and alike on every worker."""

    @abstractmethod
    def forward_flops(self) -> float:
        """Per photo."""

    def eval_batches(self) -> Iterator[Any]:
        steps = self.feed.eval_steps
        return Staged(self.feed.eval_batch, self.backend.to_device, range(steps)).take(steps)


class Staged:
    """Batches that other threads load and put on the device ahead of their step."""

    def __init__(self, load: Callable[[int], Batch], to_device: Callable[[Batch], Any], numbers: Iterable[int]) -> None:
        self._batches = map_ahead(lambda number: to_device(load(number)), numbers, STAGING_THREADS, STAGED_BATCHES)
        self.waited = 0.0

    def take(self, count: int) -> Iterator[Any]:
        for _ in range(count):
            start = time.perf_counter()
            batch = next(self._batches)
            self.waited += time.perf_counter() - start
            yield batch
