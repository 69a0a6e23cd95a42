"""What the training loop needs from a backend and its distribution strategy."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from ..core.runtime.devices import Device
from ..core.runtime.parallel import map_ahead
from .feed import Batch, Feed

if TYPE_CHECKING:
    from .classifier import Classifier

STAGING_THREADS, STAGED_BATCHES = 4, 6


class Session(Protocol):
    """One model being trained. Totals are summed over all workers."""

    @property
    def waited(self) -> float:
        """Seconds spent waiting for input."""
        ...

    def train(self, steps: range, after_step: Callable[[int], None]) -> np.ndarray: ...

    def evaluate(self) -> np.ndarray: ...

    def synchronize(self) -> None:
        """Bring the Keras variables up to date, and alike on every worker."""

    def forward_flops(self) -> float:
        """Per photo."""
        ...


class Backend(Protocol):
    device: Device
    replicas: int
    """Devices whose gradients are averaged in one step."""
    local_replicas: int
    rank: int
    ranks: int
    """Which part of the data this process feeds."""

    def scope(self) -> contextlib.AbstractContextManager[Any]: ...

    def session(self, model: "Classifier", optimizer: Any, feed: Feed, steps: range) -> Session: ...

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum over all workers."""
        ...

    def peak_device_memory(self) -> int | None: ...

    def close(self) -> None:
        """No more is asked of the other workers."""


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
