"""Decodes batches of records onto their canvas, on all cores.

Threads top out near 2,500 photos/s because Pillow holds the GIL for part of its work. That feeds a CPU but not an
accelerator, so there the work goes to processes.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from .. import storage
from ..dataset import Example
from ..parallel import REQUESTS, cores, map_ahead
from ..process_pool import ProcessPool
from ..records import RecordStore
from .picture import Geometry
from .pixels import on_canvas

CHUNK = 16


class Decoder:
    def __init__(self, store: RecordStore, geometry: Geometry, in_processes: bool) -> None:
        self.store, self.geometry, self.in_processes = store, geometry, in_processes
        self.shape = (geometry.canvas, geometry.canvas, 3)
        self._threads = ThreadPoolExecutor(
            cores() if in_processes or storage.is_local(store.location) else REQUESTS // 4
        )
        self._processes = ProcessPool(cores(), __name__) if in_processes else None

    def __call__(self, examples: Sequence[Example]) -> np.ndarray:
        photos = np.empty((len(examples), *self.shape), np.uint8)

        def fill(part: slice) -> None:
            if self._processes:
                self._processes.call(_decoded, self.store, self.geometry, examples[part], into=photos[part].data)
            else:
                photos[part] = _decoded(self.store, self.geometry, examples[part])

        list(self._threads.map(fill, (slice(first, first + CHUNK) for first in range(0, len(examples), CHUNK))))
        return photos


def _decoded(store: RecordStore, geometry: Geometry, examples: Sequence[Example]) -> np.ndarray:
    read = map if storage.is_local(store.location) else map_ahead
    files = read(lambda example: store.image(example.shard, example.offset, example.length), examples)
    return np.stack([on_canvas(data, geometry) for data in files])
