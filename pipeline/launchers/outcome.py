"""What the exit statuses of started processes mean."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from ...components.core.runtime.errors import DamagedFile, InputError, PhotomillError
from ...components.core.runtime.progress import log

ERROR_PREFIX = "Error: "
Result = TypeVar("Result")


def first_failure(codes: Sequence[int | None]) -> int:
    # Bad input outranks the failures that it causes in the other members.
    return InputError.exit_code if InputError.exit_code in codes else next(filter(None, codes), 0)


def error_of(code: int, cause: str) -> PhotomillError:
    return (InputError if code == InputError.exit_code else PhotomillError)(cause)


def with_retries(attempt: Callable[[int], Result], retries: int) -> Result:
    for number in range(retries):
        try:
            return attempt(number)
        except (InputError, DamagedFile):
            raise
        except PhotomillError as error:
            log.warning(f"{error} Restarting from the last checkpoint.")
    try:
        return attempt(retries)
    except PhotomillError as error:
        if retries and not isinstance(error, InputError | DamagedFile):
            raise PhotomillError(f"Training failed {retries + 1} times (train.retries={retries}). {error}") from None
        raise
