"""Locks between processes and machines that share a store. A killed holder never blocks the others for good."""

import contextlib
import contextvars
import fcntl
import random
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..runtime.errors import PhotomillError
from ..runtime.progress import log
from . import file_systems, locations, storage

LEASE_SECONDS = 60.0
# Not the shared generator: training seeds that, and rivals who back off alike collide again.
_chance = random.SystemRandom()
_held: "contextvars.ContextVar[tuple[_Ticket, ...]]" = contextvars.ContextVar("leases", default=())


def lock(location: str, shared: bool = False) -> contextlib.AbstractContextManager[None]:
    """Hold `location`. Shared holders exclude only exclusive ones."""
    return _file_lock(location, shared) if locations.is_local(location) else _lease(location, shared)


def confirm_locks() -> None:
    """Raise unless this thread still holds all its locks. Call it right before committing or deleting.

    A holder that stalls, or is cut off from an object store, loses its lease to the next in line.
    """
    for ticket in _held.get():
        if not ticket.renew():
            raise PhotomillError(
                f"This process lost the lock {ticket.folder}, which it could not renew for "
                f"{LEASE_SECONDS:.0f} s. It has stopped, since another may hold that lock now. Run it again."
            )


def remove_all(unwanted: Iterable[str]) -> None:
    """Delete these in order, for as long as the locks are held."""
    for location in unwanted:
        confirm_locks()
        storage.remove(location)


@contextlib.contextmanager
def _file_lock(location: str, shared: bool) -> Iterator[None]:
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        Path(location).parent.mkdir(parents=True, exist_ok=True)
        file = Path(location).open("ab")  # noqa: SIM115
    except OSError as error:
        raise file_systems.StorageError(f"Cannot write {error.filename}: {error.strerror}") from error
    with file:
        try:
            fcntl.flock(file, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            log.info(f"  waiting for another process that holds {location}")
            fcntl.flock(file, mode)
        yield


class _Ticket:
    """A holder's claim. Rivals delete one that has not changed for a whole lease."""

    def __init__(self, folder: str, shared: bool) -> None:
        self.folder, self._shared = folder, shared
        self.location = f"{folder}/{'shared' if shared else 'exclusive'}-{uuid.uuid4().hex}"
        self._is_lost, self._renewing, self._written_at = False, threading.Lock(), 0.0

    def write(self) -> None:
        start = time.monotonic()
        storage.write(self.location, uuid.uuid4().bytes)
        self._written_at = start

    def rivals(self) -> list[str]:
        kinds = ("exclusive",) if self._shared else ("exclusive", "shared")
        tickets = [f"{self.folder}/{name}" for name in storage.children(self.folder) if name.startswith(kinds)]
        return [ticket for ticket in tickets if ticket != self.location]

    def renew(self) -> bool:
        """False once the lease may have passed to another. It never comes back."""
        with self._renewing:
            start, before = time.monotonic(), self._written_at
            self._is_lost = self._is_lost or not storage.exists(self.location)
            # An object store takes one write a second to a name, and a fresh ticket is good for long enough.
            if not self._is_lost and start - before > LEASE_SECONDS / 12:
                self.write()
                if time.monotonic() - before > LEASE_SECONDS:
                    # A rival may have deleted the overdue ticket between the look and the write.
                    self._is_lost = True  # The lease stays lost if the listing fails.
                    self._is_lost = time.monotonic() - start > LEASE_SECONDS / 6 or bool(self.rivals())
            return not self._is_lost


@contextlib.contextmanager
def _lease(location: str, shared: bool) -> Iterator[None]:
    ticket, released = _wait_for_turn(location, shared), threading.Event()

    def keep_renewing() -> None:
        while not released.wait(LEASE_SECONDS / 6):
            with contextlib.suppress(file_systems.StorageError):
                ticket.renew()

    renewer = threading.Thread(target=keep_renewing, daemon=True)
    renewer.start()
    before = _held.set((*_held.get(), ticket))
    try:
        yield
    finally:
        _held.reset(before)
        released.set()
        renewer.join()
        storage.remove(ticket.location)


def _wait_for_turn(location: str, shared: bool) -> _Ticket:
    """Write a ticket, then list: whoever sees no rival holds the lock.

    This needs only consistent listings. It compares no clocks: a ticket is dead once it has been seen unchanged
    for a whole lease.
    """
    ticket = _Ticket(location, shared)
    last_change: dict[str, tuple[bytes, float]] = {}

    def is_live(other: str) -> bool:
        if (beat := storage.read_if_there(other)) is None:
            return False
        if other not in last_change or last_change[other][0] != beat:
            last_change[other] = (beat, time.monotonic())
        elif time.monotonic() - last_change[other][1] > LEASE_SECONDS:
            storage.remove(other)
            return False
        return True

    def has_rivals() -> bool:
        return any([is_live(other) for other in ticket.rivals()])  # noqa: C419 - every rival's clock must start

    while True:
        ticket.write()
        if not has_rivals():
            return ticket
        storage.remove(ticket.location)
        log.info(f"  waiting for another process that holds {location}")
        time.sleep(_chance.uniform(0.05, 0.5))
        while has_rivals():
            time.sleep(_chance.uniform(0.2, 1))
