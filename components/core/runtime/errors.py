"""Failures that the user can act on. The CLI prints them as one line."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager


class PhotomillError(Exception):
    """A failure that may pass, such as a storage outage, so a retry makes sense."""

    exit_code = 1


class InputError(PhotomillError):
    """The photos or the settings are at fault, so a retry would fail the same way."""

    exit_code = 2


class DamagedFile(PhotomillError):
    """A file that Photomill wrote no longer holds what was written."""

    def __init__(self, location: str, cause: str) -> None:
        super().__init__(location, cause)
        self.location, self.cause = location, cause

    @classmethod
    def of(cls, error: "DamagedFile | FileNotFoundError") -> "DamagedFile":
        return error if isinstance(error, DamagedFile) else cls(str(error.filename), "it is missing")

    def __str__(self) -> str:
        return f"{self.location} is damaged ({self.cause}). Restore it, or delete its folder."


@contextmanager
def naming_a_full_disk() -> Iterator[None]:
    """TensorFlow and Beam report a full disk in types and words of their own."""
    try:
        yield
    except Exception as error:
        if isinstance(error, PhotomillError) or os.strerror(errno.ENOSPC) not in str(error):
            raise
        raise PhotomillError(f"Cannot write in {tempfile.gettempdir()}: {os.strerror(errno.ENOSPC)}") from error
