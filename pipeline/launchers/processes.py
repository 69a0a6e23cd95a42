"""Child processes that never outlive their parent, however it ends."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

_LIFELINE = "PHOTOMILL_LIFELINE"
CLEAN_UP_SECONDS = 120
_must_clean_up = threading.Event()


def photomill_command(arguments: Sequence[str]) -> list[str]:
    # -P: a module in the current folder must not shadow one of ours.
    return [sys.executable, "-P", "-m", "photomill.pipeline", *arguments]


@contextlib.contextmanager
def child(
    command: Sequence[str], environment: Mapping[str, str], patience: float = 0, **options: Any
) -> Iterator["subprocess.Popen[str]"]:
    """Run `command` in a process group of its own. When the block ends it has `patience` seconds, and is killed."""
    process = subprocess.Popen(
        command,
        env={**os.environ, **environment, _LIFELINE: "1"},
        stdin=subprocess.PIPE,
        start_new_session=True,
        text=True,
        errors="replace",
        **options,
    )
    with process:
        try:
            yield process
        finally:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=patience)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


def follow_parent() -> None:
    """In a child: end the group when the parent's end of standard input closes, as it does even on `kill -9`."""

    def wait() -> None:
        while os.read(0, 1):
            pass
        if _must_clean_up.is_set():
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(CLEAN_UP_SECONDS)
        os.killpg(0, signal.SIGKILL)

    if os.environ.pop(_LIFELINE, None):
        threading.Thread(target=wait, daemon=True).start()


@contextlib.contextmanager
def cleaning_up() -> Iterator[None]:
    """For a block that has started something elsewhere: if the parent ends, its `finally` gets time to run."""
    _must_clean_up.set()
    try:
        yield
    finally:
        _must_clean_up.clear()


def exit_on_sigterm() -> None:
    """Turn SIGTERM into an exception, so that `finally` blocks clean up."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
