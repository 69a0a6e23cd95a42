"""Child processes: they never outlive their parent, and their exit status says what went wrong."""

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

from ...components.core.runtime.errors import DamagedFile, InputError, PhotomillError
from ...components.core.runtime.progress import StandardError, log

_LIFELINE = "PHOTOMILL_LIFELINE"
CLEAN_UP_SECONDS, ERROR_PREFIX = 120, "Error: "
_must_clean_up = threading.Event()


@contextlib.contextmanager
def child(
    command: Sequence[str], environment: Mapping[str, str], patience: float = 0, **options: Any
) -> Iterator["subprocess.Popen[str]"]:
    """Run `command` in a process group of its own. When the block ends it has `patience` seconds, and is killed."""
    options |= {"stdin": subprocess.PIPE, "start_new_session": True, "errors": "replace"}
    process = subprocess.Popen(command, env={**os.environ, **environment, _LIFELINE: "1"}, text=True, **options)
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


def first_failure(codes: Sequence[int | None]) -> int:
    # Bad input outranks the failures that it causes in the other members.
    return InputError.exit_code if InputError.exit_code in codes else next(filter(None, codes), 0)


def error_of(code: int, cause: str) -> PhotomillError:
    return (InputError if code == InputError.exit_code else PhotomillError)(cause)


def with_retries[Result](attempt: Callable[[int], Result], retries: int, number: int = 0) -> Result:
    try:
        return attempt(number)
    except PhotomillError as error:
        if not retries or isinstance(error, InputError | DamagedFile):
            raise
        if number == retries:
            raise PhotomillError(f"Training failed {retries + 1} times (train.retries={retries}). {error}") from None
        log.warning(f"{error} Restarting from the last checkpoint.")
    return with_retries(attempt, retries, number + 1)
