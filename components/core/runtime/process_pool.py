"""Calls functions in other processes, for work that holds the GIL for part of its time.

It uses loky, since `multiprocessing` would either fork a process that has threads or run the user's script again.
"""

import gc
import importlib
import os
import re
import signal
import sys
import threading
import time
import uuid
import weakref
from collections.abc import Callable
from typing import Any

from loky import BrokenProcessPool, ProcessPoolExecutor

from .errors import PhotomillError
from .parallel import thread_limits

_pools: "weakref.WeakValueDictionary[str, ProcessPool]" = weakref.WeakValueDictionary()


class ProcessPool:
    def __init__(self, size: int, *modules: str) -> None:
        """The processes import `modules` at once, while the caller gets ready."""
        # loky's tracker frees the semaphores of a process that ends abruptly, as the CLI does, and need not say so.
        sys.warnoptions.append("ignore:resource_tracker")
        start = {"initializer": _prepare, "initargs": (os.getpid(), modules), "env": thread_limits(1)}
        self._executor, self._name = ProcessPoolExecutor(size, **start), uuid.uuid4().hex
        self._executor.submit(int)  # The first task starts the processes.
        _pools[self._name] = self

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Wait for a free process and for its answer."""
        try:
            return self._executor.submit(function, *arguments).result()
        except BrokenProcessPool as error:
            signals = ", ".join(re.findall(r"\w+\(-?\d+\)", str(error)))
            raise PhotomillError(f"A process that works on photos has died ({signals}). Is memory short?") from error

    def close(self) -> None:
        self._executor.shutdown(kill_workers=True)

    def __reduce__(self) -> tuple[Any, ...]:
        """Beam pickles what a transform holds. The copy is this very pool, or None in any other process."""
        return _pool_named, (self._name,)


def _pool_named(name: str) -> ProcessPool | None:
    return _pools.get(name)


def _prepare(parent: int, modules: tuple[str, ...]) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(200_000)  # Collections that find nothing cost 1 s on 15,000 photos from a bucket.
    threading.Thread(target=end_with_parent, daemon=True).start()
    for module in modules:
        importlib.import_module(module)
