"""Files on any fsspec store. A location is an absolute path or a URL.

Only `FileNotFoundError` means that a file is absent. Every other failure is a `StorageError`, so an outage is
never mistaken for a missing or broken photo.
"""

import contextlib
import errno
import functools
import json
import os
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Concatenate, NamedTuple

import fsspec
from tenacity import Retrying, retry_if_exception, stop_after_attempt, stop_after_delay, wait_random_exponential

from ..runtime.errors import InputError, PhotomillError
from ..runtime.parallel import map_ahead

# Stores where a file can be seen half-written, and where renaming is atomic. Object stores are the opposite.
_RENAMING_PROTOCOLS = ("file", "hdfs")
_PAGING_PROTOCOLS = ("gs", "gcs", "s3")
_VERSION_FIELDS = (
    *("generation", "ETag", "etag", "Content-MD5"),
    *("mtime", "modification_time", "LastModified", "Last-Modified", "created"),
)
WRITE_BUFFER = 2**20
# Stamps of links that lead to no file.
BROKEN_LINK, LINK_LOOP = "broken link", "link loop"


class StorageError(PhotomillError):
    pass


class File(NamedTuple):
    location: str
    size: int
    stamp: str
    """Changes whenever the content may have."""


def protocol(location: str) -> str:
    return location.partition("://")[0] if "://" in location else "file"


def is_local(location: str) -> bool:
    return "://" not in location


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


def _is_absence(error: BaseException) -> bool:
    # fsspec reports any failed HTTP request as "not found", with the real failure as its cause.
    while isinstance(error, FileNotFoundError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, OSError) and error.errno == errno.ELOOP:
        return True
    return isinstance(error, FileNotFoundError | NotADirectoryError) or getattr(error, "status", None) == 404


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, Exception) and not (_is_absence(error) or isinstance(error, PermissionError | InputError))


def _operation[**P, R](verb: str) -> Callable[[Callable[Concatenate[str, P], R]], Callable[Concatenate[str, P], R]]:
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
                if _is_absence(error):
                    raise FileNotFoundError(2, "No such file", location) from None
                cause = error.__cause__ or error
                reason = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
                # In a folder that is being listed, the fault can lie further down.
                culprit = getattr(cause, "filename", None) if verb == "list" and is_local(location) else None
                raise StorageError(f"Cannot {verb} {culprit or location}: {reason}") from error

        return guarded

    return decorate


@_operation("read")
def read(location: str, offset: int = 0, length: int | None = None) -> bytes:
    if is_local(location) and length is None:
        # For a small photo, fsspec would take as long again.
        with open(location, "rb", 0) as file:  # noqa: PTH123
            return file.readall()
    store, path = open_store(location)
    return store.cat_file(path) if length is None else store.cat_file(path, start=offset, end=offset + length)


def read_if_there(location: str, offset: int = 0, length: int | None = None) -> bytes | None:
    with contextlib.suppress(FileNotFoundError):
        return read(location, offset, length)
    return None


@_operation("write")
def write(location: str, *pieces: bytes) -> None:
    """Write a whole file, so that readers see all of it or none."""
    store, path = open_store(location)
    if not can_rename(location):
        store.pipe_file(path, b"".join(pieces))
        return
    store.makedirs(parent(path), exist_ok=True)
    partial = f"{path.rpartition('/')[0]}/.{uuid.uuid4().hex}.partial"
    try:
        if is_local(location):
            with Path(partial).open("wb", WRITE_BUFFER) as file:
                file.writelines(pieces)
        else:
            store.pipe_file(partial, b"".join(pieces))
        store.mv(partial, path)
    except BaseException:
        with contextlib.suppress(OSError):
            store.rm_file(partial)
        raise


@_operation("download")
def _download(location: str, local: Path) -> None:
    store, path = open_store(location)
    local.parent.mkdir(parents=True, exist_ok=True)
    store.get_file(path, str(local))


@contextlib.contextmanager
def local_copy(location: str) -> Iterator[str]:
    """A file or a folder as a local path, for libraries that read nothing else."""
    if is_local(location):
        yield location
        return
    with tempfile.TemporaryDirectory(prefix="photomill-") as scratch:
        for source in [location] if stat(location) else [file.location for file in walk(location)]:
            _download(source, Path(f"{scratch}/copy{source.removeprefix(location)}"))
        yield f"{scratch}/copy"


def copy_folder(folder: str, destination: str) -> None:
    list(map_ahead(lambda file: copy(file.location, destination + file.location[len(folder) :]), walk(folder), 16))


@_operation("copy")
def copy(location: str, destination: str) -> None:
    (store, path), (other, other_path) = open_store(location), open_store(destination)
    if store is other and not can_rename(location):
        store.cp_file(path, other_path)
    else:
        write(destination, read(location))


@_operation("rename")
def rename(location: str, destination: str) -> None:
    store, path = open_store(location)
    store.mv(path, open_store(destination)[1])


@_operation("delete")
def remove(location: str) -> None:
    """Delete a file or a folder, if it is there."""
    store, path = open_store(location)
    with contextlib.suppress(FileNotFoundError):
        if can_rename(location):
            if store.isdir(path):
                for child in store.ls(path, detail=False):
                    remove(f"{location}/{name(child)}")
                store.rmdir(path)
            else:
                store.rm_file(path)
        else:
            for file in store.find(path):
                store.rm_file(file)


@_operation("read")
def stat(location: str) -> File | None:
    """A file's size and stamp, or None for a folder."""
    if is_local(location):
        return None if Path(location).is_dir() else _local_file(location, Path(location).stat())
    store, path = open_store(location)
    info = store.info(path)
    return None if info["type"] == "directory" else _remote_file(location, info)


def exists(location: str) -> bool:
    try:
        stat(location)
    except FileNotFoundError:
        return False
    return True


@_operation("list")
def children(location: str) -> list[str]:
    """Sorted names in a folder. An absent folder has none."""
    store, path = open_store(location)
    try:
        found = [child.rstrip("/") for child in store.ls(path, detail=False)]
    except FileNotFoundError:
        return []
    return sorted({name(child) for child in found if child != path})


@_operation("list")
def walk(
    location: str, skip: Callable[[str, str], bool] = lambda name, real_path: False, side_by_side: bool = False
) -> list[File]:
    """Every file below a folder, sorted. `skip` prunes local folders by their name and their real path.

    An object store lists a page at a time. `side_by_side` lists each subfolder at once, for a request more per folder.
    """
    if is_local(location):
        return sorted(_walk_local(location, skip, (real(location),)))
    store, path = open_store(location)
    if side_by_side and protocol(location) in _PAGING_PROTOCOLS:
        top = [info for info in store.ls(path, detail=True) if info["name"].rstrip("/") != path]
        found = {info["name"]: info for info in top if info["type"] == "file"}
        folders = [info["name"] for info in top if info["type"] == "directory"]
        for more in map_ahead(functools.partial(store.find, detail=True), folders):
            found |= more
    else:
        found = store.find(path, detail=True)
    return sorted(
        _remote_file(location + file.removeprefix(path), info)
        for file, info in found.items()
        if info["type"] == "file" and not file.endswith("/")
    )


def _walk_local(folder: str, skip: Callable[[str, str], bool], trail: tuple[str, ...]) -> Iterator[File]:
    """`trail` has the real paths of the folders above, and then of this one."""
    # fsspec does not follow links to folders, and data sets are often put together from links.
    with os.scandir(folder) as entries:
        for entry in entries:
            try:
                if entry.is_dir():
                    real_path = real(entry.path) if entry.is_symlink() else f"{trail[-1]}/{entry.name}"
                    leads_back_up = entry.is_symlink() and any(is_inside(above, real_path) for above in trail)
                    if not (leads_back_up or skip(entry.name, real_path)):
                        yield from _walk_local(entry.path, skip, (*trail, real_path))
                elif entry.is_file():
                    yield _local_file(entry.path, entry.stat())
                elif entry.is_symlink():
                    yield File(entry.path, 0, BROKEN_LINK)
            except OSError as error:
                if not _is_absence(error):
                    raise
                # Anything but a link was deleted a moment ago, and is simply not listed.
                if entry.is_symlink():
                    yield File(entry.path, 0, LINK_LOOP if error.errno == errno.ELOOP else BROKEN_LINK)


def _local_file(location: str, status: os.stat_result) -> File:
    # ctime too, because `cp -p` and `rsync -t` replace content and keep mtime.
    return File(location, status.st_size, f"{status.st_mtime_ns}-{status.st_ctime_ns}")


def _remote_file(location: str, info: dict[str, Any]) -> File:
    stamp = "-".join(str(info[field]) for field in _VERSION_FIELDS if info.get(field))
    # A store that gives no version leaves no way to tell but to read the file again.
    return File(location, info.get("size") or 0, stamp or str(time.time_ns()))


def write_json(location: str, value: Any) -> None:
    write(location, json.dumps(value, indent=1, ensure_ascii=False).encode())
