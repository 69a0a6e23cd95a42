"""Child processes that never outlive their parent, however it ends."""

import contextlib
import logging
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

from ...components.core.runtime.errors import PhotomillError
from ...components.core.runtime.progress import StandardError, log
from .outcome import ERROR_PREFIX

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


def run_as_program(main: Callable[[], object]) -> NoReturn:
    """Call `main` with the log on standard error, print a failure as one line, and end the process."""
    sys.stdout.reconfigure(errors="backslashreplace")  # pyright: ignore[reportAttributeAccessIssue]
    follow_parent()
    # As an exception, SIGTERM lets `finally` blocks clean up.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    log.addHandler(StandardError())
    log.setLevel(logging.INFO)
    log.propagate = False
    code: Any = 0
    try:
        main()
    except SystemExit as stop:
        code = stop.code or 0
    except (PhotomillError, OSError) as error:
        print(f"{ERROR_PREFIX}{' '.join(str(error).splitlines())}", file=sys.stderr)
        code = error.exit_code if isinstance(error, PhotomillError) else 1
    except Exception:
        traceback.print_exc()
        code = 1
    sys.stdout.flush()
    sys.stderr.flush()
    # TensorFlow takes a second to tear down, and its servers and coordinators never do.
    os._exit(code)
