"""Decodes batches of records onto their canvas, on all cores.

Threads top out near 2,500 photos/s because Pillow holds the GIL for part of its work. That feeds a CPU but not an
accelerator, so there the work goes to processes, which send pixels straight into the batch's memory.
"""

import contextlib
import pickle
import queue
import socket
import subprocess
import sys
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from .. import storage
from ..dataset import Example
from ..errors import PhotomillError
from ..parallel import REQUESTS, cores, map_ahead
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
        self._idle: queue.SimpleQueue[socket.socket] = queue.SimpleQueue()
        for _ in range(cores() if in_processes else 0):
            ours, theirs = socket.socketpair()
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__], stdin=theirs.fileno(), start_new_session=True
                )
            # A process ends when its socket closes, so none outlives this one.
            weakref.finalize(self, _stop, ours, process)
            self._idle.put(ours)

    def __call__(self, examples: Sequence[Example]) -> np.ndarray:
        photos = np.empty((len(examples), *self.shape), np.uint8)
        work = self._ask_process if self.in_processes else _decode_into
        parts = [slice(first, first + CHUNK) for first in range(0, len(examples), CHUNK)]
        list(self._threads.map(lambda part: work(photos[part], self.store, self.geometry, examples[part]), parts))
        return photos

    def _ask_process(self, photos: np.ndarray, *request: object) -> None:
        channel = self._idle.get()
        try:
            channel.sendall(pickle.dumps(request))
            length = bytearray(4)
            _receive(channel, memoryview(length))
            if message := bytearray(int.from_bytes(length)):
                _receive(channel, memoryview(message))
                raise PhotomillError(message.decode())
            _receive(channel, photos.data.cast("B"))
        finally:
            self._idle.put(channel)


def _decode_into(photos: np.ndarray, store: RecordStore, geometry: Geometry, examples: Sequence[Example]) -> None:
    read = map if storage.is_local(store.location) else map_ahead
    for row, data in enumerate(
        read(lambda example: store.image(example.shard, example.offset, example.length), examples)
    ):
        photos[row] = on_canvas(data, geometry)


def _receive(channel: socket.socket, buffer: memoryview) -> None:
    while buffer:
        received = channel.recv_into(buffer, 0, socket.MSG_WAITALL)
        if not received:
            raise PhotomillError("A process that decodes photos has died. The machine may be out of memory.")
        buffer = buffer[received:]


def _stop(channel: socket.socket, process: "subprocess.Popen[bytes]") -> None:
    channel.close()
    process.kill()
    process.wait()


def _serve(channel: socket.socket) -> None:
    requests = channel.makefile("rb")
    while requests.peek(1):
        store, geometry, examples = pickle.load(requests)
        photos = np.empty((len(examples), geometry.canvas, geometry.canvas, 3), np.uint8)
        try:
            _decode_into(photos, store, geometry, examples)
        except (PhotomillError, FileNotFoundError) as error:
            channel.sendall(len(message := str(error).encode()).to_bytes(4) + message)
        else:
            channel.sendall(bytes(4))
            channel.sendall(photos.data.cast("B"))


if __name__ == "__main__":
    with contextlib.suppress(ConnectionError):
        _serve(socket.socket(fileno=0))
