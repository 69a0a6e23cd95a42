"""Progress on standard error: a bar on a terminal, and a line now and then in a log."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from .errors import PhotomillError

log = logging.getLogger("photomill")
LOG_SECONDS = 15
# Off in all members of a group but the chief, since they share one terminal.
shows_bars = True


class StandardError(logging.Handler):
    """Looks `sys.stderr` up each time, because a bar replaces it in order to print lines above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        sys.stderr.write(f"{self.format(record)}\n")


@contextmanager
def bar(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the amount done so far."""
    if not shows_bars:
        yield lambda done: None
        return
    if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True) as display:
            task = display.add_task(f"  {description}", total=total)
            yield lambda done: display.update(task, completed=done)
        return

    last = time.monotonic()

    def report(done: int) -> None:
        nonlocal last
        if time.monotonic() - last > LOG_SECONDS:
            last = time.monotonic()
            log.info(f"  {description}: {done:,} of {total:,}")

    yield report


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: list[str], most: int = 5) -> str:
    """A list for a message, cut short."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


@contextmanager
def polled_bar(description: str, total: int, done: Callable[[], int]) -> Iterator[None]:
    """A bar that asks `done` for the amount, since not every Beam runner has metrics."""
    finished = threading.Event()

    def poll() -> None:
        with bar(description, total) as show, suppress(PhotomillError):
            while not finished.wait(0.5):
                show(done())

    poller = threading.Thread(target=poll, daemon=True)
    poller.start()
    try:
        yield
    finally:
        finished.set()
        poller.join()


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {name.replace('_', ' ')}" for name, number in counts.items())
