"""Locks between processes and machines that share a store. A killed holder never blocks the others for good."""

import contextlib
import fcntl
import random
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from . import storage
from .progress import log

LEASE_SECONDS = 60.0
# Not the shared generator: training seeds that, and rivals who back off alike collide again.
_chance = random.SystemRandom()


def lock(location: str, shared: bool = False) -> contextlib.AbstractContextManager[None]:
    """Hold `location`. Shared holders exclude only exclusive ones."""
    return _file_lock(location, shared) if storage.is_local(location) else _lease(location, shared)


@contextlib.contextmanager
def _file_lock(location: str, shared: bool) -> Iterator[None]:
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        Path(location).parent.mkdir(parents=True, exist_ok=True)
        file = Path(location).open("ab")  # noqa: SIM115
    except OSError as error:
        raise storage.StorageError(f"Cannot write {error.filename}: {error.strerror}") from error
    with file:
        try:
            fcntl.flock(file, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            log.info(f"  waiting for another process that holds {location}")
            fcntl.flock(file, mode)
        yield


@contextlib.contextmanager
def _lease(location: str, shared: bool) -> Iterator[None]:
    """Write a ticket, then list: whoever sees no rival holds the lock, and keeps renewing the ticket.

    This needs only consistent listings. It compares no clocks: a ticket is dead once it has been seen unchanged
    for a whole lease.
    """
    mine = f"{'shared' if shared else 'exclusive'}-{uuid.uuid4().hex}"
    ticket = f"{location}/{mine}"
    last_change: dict[str, tuple[bytes, float]] = {}

    def is_live(other: str) -> bool:
        try:
            beat = storage.read(f"{location}/{other}")
        except FileNotFoundError:
            return False
        if other not in last_change or last_change[other][0] != beat:
            last_change[other] = (beat, time.monotonic())
        elif time.monotonic() - last_change[other][1] > LEASE_SECONDS:
            storage.remove(f"{location}/{other}")
            return False
        return True

    def has_rivals() -> bool:
        kinds = ("exclusive",) if shared else ("exclusive", "shared")
        rivals = [other for other in storage.children(location) if other != mine and other.startswith(kinds)]
        return any([is_live(other) for other in rivals])  # noqa: C419 - every rival's clock must start

    while True:
        storage.write(ticket, uuid.uuid4().bytes)
        if not has_rivals():
            break
        storage.remove(ticket)
        log.info(f"  waiting for another process that holds {location}")
        time.sleep(_chance.uniform(0.05, 0.5))
        while has_rivals():
            time.sleep(_chance.uniform(0.2, 1))

    released = threading.Event()

    def renew() -> None:
        while not released.wait(LEASE_SECONDS / 6):
            with contextlib.suppress(storage.StorageError):
                storage.write(ticket, uuid.uuid4().bytes)

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        storage.remove(ticket)
