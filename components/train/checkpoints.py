"""Checkpoints: the weights, the optimiser, the best weights so far and the loop's progress, in one file."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from ..core.data.reports import Curves
from ..core.runtime.errors import DamagedFile
from ..core.runtime.progress import log
from ..core.store import formats, storage

KEPT, GROUPS = 2, ("weights", "optimizer", "best")


class Progress(BaseModel):
    step: int = 0
    steps_per_epoch: int = 0
    taken: int = 0
    """Unlike `step`, this never falls when the number of devices changes, so it names the checkpoints."""
    history: Curves = []
    totals: list[float]
    stopped: bool = False


class Checkpoint(NamedTuple):
    progress: Progress
    weights: list[np.ndarray]
    optimizer: list[np.ndarray]
    best: list[np.ndarray]


class Checkpoints:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def names(self) -> list[str]:
        return [name for name in storage.children(self.folder) if name.endswith(".npz")]

    def load(self, name: str) -> Checkpoint:
        arrays = formats.read_arrays(f"{self.folder}/{name}")
        groups = ([value for key, value in arrays.items() if key.startswith(group)] for group in GROUPS)
        return Checkpoint(Progress.model_validate_json(str(arrays["progress"])), *groups)

    def latest(self) -> Checkpoint | None:
        for name in reversed(self.names()):
            try:
                return self.load(name)
            except DamagedFile as damage:
                log.warning(f"  passing over {damage.location}: {damage.cause}")
        return None

    def save(self, checkpoint: Checkpoint) -> None:
        """Write in the background, so that the device keeps training."""
        self.wait()
        arrays = {f"{group}{at}": value for group in GROUPS for at, value in enumerate(getattr(checkpoint, group))}
        name = f"step-{checkpoint.progress.taken:09d}.npz"
        arrays["progress"] = checkpoint.progress.model_dump_json()
        self._writing = self._writer.submit(self._write, name, arrays)

    def wait(self) -> None:
        if self._writing:
            self._writing.result()

    def _write(self, name: str, arrays: dict[str, Any]) -> None:
        formats.write_arrays(f"{self.folder}/{name}", arrays)
        for old in self.names()[:-KEPT]:
            storage.remove(f"{self.folder}/{old}")


def values_of(variables: list[Any]) -> list[np.ndarray]:
    return [np.array(variable.numpy()) for variable in variables]


def assign(variables: list[Any], values: list[np.ndarray]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
