"""Calls functions in other processes, for work that holds the GIL for part of its time.

Unlike `multiprocessing`, this neither forks a process that has threads nor imports the user's script again, and an
array comes back straight into the caller's memory.
"""

import contextlib
import importlib
import os
import pickle
import queue
import signal
import socket
import subprocess
import sys
import traceback
import weakref
from collections.abc import Callable
from typing import Any

from . import frameworks
from .errors import PhotomillError
from .parallel import thread_limits


class ProcessPool:
    def __init__(self, size: int, module: str, cores_each: int = 1) -> None:
        """The processes import `module` at once, while the caller gets ready."""
        self._idle: queue.SimpleQueue[tuple[socket.socket, subprocess.Popen[bytes]]] = queue.SimpleQueue()
        members = []
        for _ in range(size):
            ours, theirs = socket.socketpair()
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, module],
                    stdin=theirs.fileno(),
                    env=os.environ | thread_limits(cores_each),
                    start_new_session=True,
                )
            members.append((ours, process))
            self._idle.put((ours, process))
        # A process also ends when its socket closes, so none outlives this one for long.
        self.close = weakref.finalize(self, _stop, members)

    def call(self, function: Callable[..., Any], *arguments: Any, into: memoryview | None = None) -> None:
        """Wait for a free process and for its answer. If `function` returns an array, it fills `into`."""
        channel, process = self._idle.get()
        try:
            channel.sendall(pickle.dumps((function, arguments)))
            failure = _receive(channel, bytearray(int.from_bytes(_receive(channel, bytearray(4)))))
            if into and not failure:
                _receive(channel, into.cast("B"))
        except (ConnectionError, EOFError):
            raise PhotomillError(f"A process that works on photos {_ending(process.wait())}.") from None
        finally:
            self._idle.put((channel, process))
        if failure:
            raise pickle.loads(failure)


def _ending(status: int) -> str:
    if status == -signal.SIGKILL:
        return "was killed. The machine may be out of memory"
    return f"has crashed ({signal.strsignal(-status)})" if status < 0 else f"has ended with status {status}"


def _receive(channel: socket.socket, buffer: Any) -> Any:
    rest = memoryview(buffer)
    while rest:
        if not (received := channel.recv_into(rest, 0, socket.MSG_WAITALL)):
            raise EOFError
        rest = rest[received:]
    return buffer


def _stop(members: "list[tuple[socket.socket, subprocess.Popen[bytes]]]") -> None:
    for _, process in members:
        process.kill()
    for channel, process in members:
        process.wait()
        channel.close()


def _portable(error: Exception) -> PhotomillError:
    """An error that the caller can unpickle, whichever library raised the original."""
    if isinstance(error, PhotomillError):
        return error
    if isinstance(error, OSError):
        return PhotomillError(str(error))
    traceback.print_exception(error)
    return PhotomillError(f"A process that works on photos met an unexpected {type(error).__name__}: {error}")


def _serve(channel: socket.socket) -> None:
    requests = channel.makefile("rb")
    while requests.peek(1):
        try:
            function, arguments = pickle.load(requests)
            array = function(*arguments)
        except Exception as error:
            failure = pickle.dumps(_portable(error))
            channel.sendall(len(failure).to_bytes(4) + failure)
        else:
            channel.sendall(bytes(4))
            if array is not None:
                channel.sendall(array.data.cast("B"))


if __name__ == "__main__":
    frameworks.collect_garbage_rarely()
    frameworks.is_own_process = True
    importlib.import_module(sys.argv[1])
    with contextlib.suppress(ConnectionError):
        _serve(socket.socket(fileno=0))
