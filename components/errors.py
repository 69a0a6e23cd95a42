"""Failures that the user can act on. The CLI prints them as one line."""


class PhotomillError(Exception):
    """A failure that may pass, such as a storage outage, so a retry makes sense."""

    exit_code = 1


class InputError(PhotomillError):
    """The photos or the settings are at fault, so a retry would fail the same way."""

    exit_code = 2
