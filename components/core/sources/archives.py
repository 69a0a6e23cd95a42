"""Reads the members of zip and tar archives."""

import gzip
import lzma
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from typing import IO

from ..photos.picture import size_problem
from ..runtime.errors import InputError
from ..store import storage
from .entry import is_clutter
from .packs import PackedFile

SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
# Up to this size, a member that begins like a photo is taken for one. Parsing every header would slow unpacking.
TRUSTED_BYTES = 2**18
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, gzip.BadGzipFile, EOFError)


def archive_members(location: str) -> Iterator[PackedFile]:
    with storage.local_copy(location) as path:
        try:
            for name, size, open_member in (_zip if zipfile.is_zipfile(path) else _tar)(path):
                name = posixpath.normpath(name.replace("\\", "/")).lstrip("/")
                name = name.encode(errors="backslashreplace").decode()
                if is_clutter(name):
                    continue
                if problem := size_problem(size):
                    yield PackedFile(name, b"", problem=problem)
                elif stream := open_member():
                    yield _member(name, size, stream)
        except _DAMAGE as error:
            cause = str(error).splitlines()[0].rstrip(":")
            raise InputError(f"{location} is truncated, damaged, or not a zip or tar archive ({cause}).") from None
        except UnicodeDecodeError:
            raise InputError(f"The names in {location} are not UTF-8. Unpack it and give the folder.") from None
        except RuntimeError as error:
            cause = "it needs a password" if "password" in str(error) else error
            raise InputError(f"Cannot unpack {location}: {cause}. Unpack it and give the folder.") from None


def _member(name: str, size: int, stream: IO[bytes]) -> PackedFile:
    """Only photos are unpacked. Anything else can be a thousand times as large as it is in the archive."""
    from ..photos.decode import HEAD_BYTES, head_problem, header_problem

    data = stream.read(HEAD_BYTES)
    if size <= HEAD_BYTES:
        return PackedFile(name, data)
    if not (problem := head_problem(data)):
        data += stream.read(size - len(data))
        problem = header_problem(data) if size > TRUSTED_BYTES else ""
    return PackedFile(name, b"" if problem else data, problem=problem)


def _zip(path: str) -> Iterator[tuple[str, int, "partial[IO[bytes] | None]"]]:
    with zipfile.ZipFile(path, metadata_encoding="utf-8") as archive:
        for info in archive.infolist():
            if not info.is_dir():
                yield info.filename, info.file_size, partial(archive.open, info)


def _tar(path: str) -> Iterator[tuple[str, int, "partial[IO[bytes] | None]"]]:
    with tarfile.open(path) as archive:
        for info in archive:
            if info.isfile() or info.islnk():
                size = archive.getmember(info.linkname).size if info.islnk() else info.size
                yield info.name, size, partial(archive.extractfile, info)
        # tarfile takes a cut between two members for the end; a whole archive closes with a block of zeros.
        if stream := archive.fileobj:
            stream.seek(archive.offset)
            if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise EOFError("its end is missing")
