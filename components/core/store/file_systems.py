"""Reaches a location's store through fsspec: its options, its retries, and what its errors mean.

Only `FileNotFoundError` means that a file is absent. Every other failure is a `StorageError`, so an outage is
never mistaken for a missing or broken photo.
"""

import errno
import functools
import os
from collections.abc import Callable
from typing import Any, Concatenate

import fsspec
from tenacity import Retrying, retry_if_exception, stop_after_attempt, stop_after_delay, wait_random_exponential

from ..runtime.errors import InputError, PhotomillError
from .locations import is_local, protocol

# Stores where a file can be seen half-written, and where renaming is atomic. Object stores are the opposite.
_RENAMING_PROTOCOLS = ("file", "hdfs")


class StorageError(PhotomillError):
    pass


def is_open_to_children(location: str) -> bool:
    """False for a store that the calling program has set up or given options, which no other process knows of."""
    inherited: dict[str, Any] = {}
    fsspec.config.set_conf_files(fsspec.config.conf_dir, inherited)
    fsspec.config.set_conf_env(inherited)
    scheme = protocol(location)
    is_installed = scheme != "memory" and scheme in fsspec.available_protocols()
    return is_installed and fsspec.config.conf.get(scheme) == inherited.get(scheme)


def can_rename(location: str) -> bool:
    return protocol(location) in _RENAMING_PROTOCOLS


def open_store(location: str) -> tuple[Any, str]:
    """The fsspec file system of a location, and the path on it."""
    if is_local(location):
        return _file_system("file://"), location
    scheme, _, rest = location.partition("://")
    store = _file_system(f"{scheme}://{rest.partition('/')[0]}")
    return store, store._strip_protocol(location)


@functools.cache
def _file_system(root: str) -> Any:
    os.environ.setdefault("GCSFS_NO_TELEMETRY", "1")
    # Other processes write here too, so a cached listing would be wrong.
    options: dict[str, Any] = {} if protocol(root) in _RENAMING_PROTOCOLS else {"use_listings_cache": False}
    if protocol(root) in ("gs", "gcs") and "STORAGE_EMULATOR_HOST" in os.environ:
        # An emulator must not be sent real credentials, nor start a search for them.
        options["token"] = "anon"
        os.environ.setdefault("NO_GCE_CHECK", "true")
        os.environ.setdefault("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    if protocol(root) == "hdfs":
        hint = "Install Photomill with its `hadoop` extra"
        fsspec.register_implementation("hdfs", f"{__package__}.hdfs.Hdfs", clobber=True, errtxt=hint)
    try:
        return fsspec.url_to_fs(root, **options)[0]
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot open {root}: {error}") from None


def is_absence(error: BaseException) -> bool:
    # fsspec reports any failed HTTP request as "not found", with the real failure as its cause.
    while isinstance(error, FileNotFoundError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, OSError) and error.errno == errno.ELOOP:
        return True
    return isinstance(error, FileNotFoundError | NotADirectoryError) or getattr(error, "status", None) == 404


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, Exception) and not (is_absence(error) or isinstance(error, PermissionError | InputError))


def operation[**P, R](verb: str) -> Callable[[Callable[Concatenate[str, P], R]], Callable[Concatenate[str, P], R]]:
    def decorate(function: Callable[Concatenate[str, P], R]) -> Callable[Concatenate[str, P], R]:
        @functools.wraps(function)
        def guarded(location: str, *args: P.args, **kwargs: P.kwargs) -> R:
            try:
                if is_local(location):
                    return function(location, *args, **kwargs)
                return Retrying(
                    retry=retry_if_exception(_may_pass),
                    stop=stop_after_attempt(6) | stop_after_delay(45),
                    wait=wait_random_exponential(0.2),
                    reraise=True,
                )(function, location, *args, **kwargs)
            except PhotomillError:
                raise
            except Exception as error:  # Each store has exception types of its own.
                if is_absence(error):
                    raise FileNotFoundError(2, "No such file", location) from None
                cause = error.__cause__ or error
                reason = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
                # In a folder that is being listed, the fault can lie further down.
                culprit = getattr(cause, "filename", None) if verb == "list" and is_local(location) else None
                raise StorageError(f"Cannot {verb} {culprit or location}: {reason}") from error

        return guarded

    return decorate
