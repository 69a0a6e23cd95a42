"""Locations as text. A location is an absolute path or a URL."""

import os
from pathlib import Path


def protocol(location: str) -> str:
    return location.partition("://")[0] if "://" in location else "file"


def is_local(location: str) -> bool:
    return "://" not in location


def absolute(location: str, base: str | None = None) -> str:
    """`location` as an absolute path or URL without a closing slash, a relative one being taken from `base`."""
    location = location.removeprefix("file://")
    if not is_local(location):
        return location.rstrip("/")
    if base and not is_local(base) and not location.startswith("/"):
        return f"{protocol(base)}://{os.path.normpath(base.partition('://')[2] + '/' + location)}"
    return os.path.normpath(Path(base or Path.cwd(), os.path.expanduser(location)))  # noqa: PTH111


def real(location: str) -> str:
    """`location` with every link resolved."""
    return os.path.realpath(location) if is_local(location) else location


def is_inside(location: str, folder: str) -> bool:
    """Whether `location` is `folder` or lies below it."""
    return f"{location}/".startswith(f"{folder.rstrip('/')}/")


def parent(location: str) -> str:
    return location.rpartition("/")[0] or "/"


def name(location: str) -> str:
    return location.rpartition("/")[2]
