"""Decodes batches of records onto their canvas, on all cores.

Threads top out near 2,500 photos/s because Pillow holds the GIL for part of its work. That feeds a CPU but not an
accelerator, so there the work goes to processes.
"""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from ..photos.decode import BadPhoto, decode
from ..photos.picture import Geometry
from ..photos.pixels import fitted
from ..runtime.errors import DamagedFile, PhotomillError
from ..runtime.parallel import REQUESTS, cores, map_ahead
from ..runtime.process_pool import ProcessPool
from ..store import locations, storage, tfrecord
from .dataset import Example
from .records import Record, RecordStore

CHUNK = 16


class CanvasReader:
    def __init__(self, store: RecordStore, geometry: Geometry, in_processes: bool) -> None:
        self.store, self.geometry, self.in_processes = store, geometry, in_processes
        self.shape = (geometry.canvas, geometry.canvas, 3)
        is_remote = not (in_processes or locations.is_local(store.location))
        self._threads = ThreadPoolExecutor(REQUESTS // 4 if is_remote else cores())
        self._processes = ProcessPool(cores(), __name__) if in_processes else None

    def __call__(self, examples: Sequence[Example]) -> np.ndarray:
        photos = np.empty((len(examples), *self.shape), np.uint8)

        def fill(part: slice) -> None:
            if self._processes:
                # Through a file: loky's one pipe would carry only 2,000 photos/s, however many cores there are.
                with tempfile.NamedTemporaryFile(prefix="photomill-") as file:
                    self._processes.call(_write_decoded, file.name, self.store, self.geometry, examples[part])
                    file.readinto(photos[part].data.cast("B"))
            else:
                photos[part] = _decoded(self.store, self.geometry, examples[part])

        list(self._threads.map(fill, (slice(first, first + CHUNK) for first in range(0, len(examples), CHUNK))))
        return photos


def _write_decoded(file: str, store: RecordStore, geometry: Geometry, examples: Sequence[Example]) -> None:
    with Path(file).open("r+b") as pixels:
        pixels.write(_decoded(store, geometry, examples).data)


def _decoded(store: RecordStore, geometry: Geometry, examples: Sequence[Example]) -> np.ndarray:
    read = map if locations.is_local(store.location) else map_ahead
    decoded = read(lambda example: decoded_record(store, example, geometry.decoded_side), examples)
    return np.stack([fitted(pixels, geometry) for pixels in decoded])


def decoded_record(store: RecordStore, record: Record | Example, least_side: int) -> np.ndarray:
    try:
        return decode(store.image(record.shard, record.offset, record.length), least_side).pixels
    except BadPhoto as error:
        raise undecodable(store, record, error) from error


def undecodable(store: RecordStore, record: Record | Example, error: BadPhoto) -> PhotomillError:
    shard = store.shard(record.shard)
    if tfrecord.is_whole(storage.read(shard)):
        return PhotomillError(f"The photo {record.id} in {shard} cannot be decoded: {error}.")
    return DamagedFile(shard, "a record has changed")
