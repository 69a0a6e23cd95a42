"""The serving directory: numbered SavedModels that TensorFlow Serving can watch. The highest is the served one.

<number>/               a version
.photomill/taken/       each number that was ever given out, so that none is given out twice
.photomill/new/         versions that are being put together
.photomill/ledgers/     the labels that stood at each recent version, for the gate
.photomill/removed/     the records of versions that were cleaned away
"""

import contextlib
import getpass
import uuid
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..runtime.days import latest_day, now
from ..runtime.errors import InputError, PhotomillError
from ..runtime.parallel import map_ahead
from ..runtime.progress import log
from ..store import file_systems, formats, inventory, storage
from ..store.keys import digest
from ..store.locks import confirm_locks, lock, remove_all
from .saved_model import GRAPH, TRAINED_FOLDER

VERSION_FILE = f"{TRAINED_FOLDER}/version.json"
MODEL_CARD = "assets.extra/model_card.md"
RECENT_VERSIONS = 30


class Version(NamedTuple):
    model: str
    """Names the content. It is the same for every copy of one exported model."""
    run: str
    data_day: str
    """The newest day that it was trained on, if the source has days."""
    listed_at: str
    """When its run listed the source."""
    accuracy: float
    training: dict[str, str]
    """The training's `key`, and digests of its `settings`, its `recipe` of data and settings, and its `content`."""
    number: int = 0
    action: str = "published"
    """published, forced or rollback."""
    replaces: str = ""
    reason: str = ""
    by: str = ""
    at: str = ""
    not_before: tuple[str, str] = ("", "")
    """The day and listing that a successor must not be older than. A rollback keeps it, so no backfill undoes one."""
    files: inventory.Inventory | None = None
    """The SavedModel's files. Releases up to 0.2.0 noted none."""
    renames: dict[str, str | None] | None = None
    """Its run's `labels.rename`."""

    @property
    def is_misdated(self) -> bool:
        """Whether a mistyped folder or a wrong clock gave it a date that had not come yet."""
        day, listed_at = self.not_before
        return day > latest_day(listed_at) or listed_at[:10] > latest_day()


def best_recent(history: list[Version]) -> Version:
    """The most accurate. A person who promotes or rolls back has set a new standard, so older ones do not count."""
    recent = history[-RECENT_VERSIONS:]
    start = max((at for at, version in enumerate(recent) if version.action != "published"), default=0)
    return max(reversed(recent[start:]), key=lambda version: version.accuracy)


class Serving(NamedTuple):
    location: str

    def folder(self, number: int) -> str:
        return f"{self.location}/{number}"

    def ledger(self, version: Version) -> str:
        """A rollback shares it with the version that it restores."""
        return self._own(f"ledgers/{digest(version.run, version.model, version.listed_at)}.npz")

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the directory, with whatever an interrupted holder left in it removed."""
        with lock(self._own("lock")):
            self._remove_leftovers()
            yield

    def tidy(self) -> None:
        """Remove a partial version that has the highest number. It keeps a new server from starting."""
        if any(map(self._is_leftover, _numbered(self.location)[-1:])):
            with self.lock():
                pass

    def numbers(self) -> list[int]:
        """The complete versions."""
        numbers = _numbered(self.location)
        are_complete = map_ahead(self.has, numbers, 16)
        return [number for number, is_complete in zip(numbers, are_complete, strict=True) if is_complete]

    def has(self, number: int) -> bool:
        return storage.exists(f"{self.folder(number)}/{GRAPH}")

    def served(self) -> Version | None:
        newest = next(filter(self.has, reversed(_numbered(self.location))), None)
        return None if newest is None else self.version(newest)

    def version(self, number: int) -> Version:
        folder = self.folder(number)
        try:
            return _read(f"{folder}/{VERSION_FILE}")
        except FileNotFoundError:
            raise InputError(f"{folder} was not published by Photomill. Choose another serving_dir.") from None

    def history(self) -> list[Version]:
        """Every version that there has been, oldest first."""
        kept = self.numbers()
        removed = [self._own(f"removed/{number}") for number in set(_numbered(self._own("removed"))) - set(kept)]
        return sorted([*map_ahead(_read, removed), *map_ahead(self.version, kept)], key=lambda version: version.number)

    def is_whole(self, version: Version) -> bool:
        """Whether each of its files is there at its full size."""
        found = inventory.files_in(self.folder(version.number))
        return all(path in found and found[path].size == item.size for path, item in (version.files or {}).items())

    def add(self, saved_model: str, version: Version, card: Callable[[Version], str]) -> Version:
        """Make `saved_model` the served one, if it holds exactly `version.files`. The caller holds the lock."""
        served = self.served()
        not_before = (version.data_day, version.listed_at)
        if served and version.action == "rollback":
            not_before = served.not_before
        used = [*_numbered(self.location), *_numbered(self._own("removed")), *_numbered(self._own("taken"))]
        number, replaces = max(used, default=0) + 1, served.model if served else ""
        by = version.by or _user()
        version = version._replace(number=number, replaces=replaces, by=by, at=now(), not_before=not_before)
        # A folder of its own, since a holder that has lost its lease may still be writing.
        attempt = self._own(f"new/{uuid.uuid4().hex}")
        try:
            _stage(saved_model, f"{attempt}/staging", version, card(version))
            self._release(f"{attempt}/staging", version.number)
        finally:
            with contextlib.suppress(PhotomillError):
                self._remove_leftovers()
        return version

    def remove(self, number: int) -> None:
        """Delete an old version's files and keep its record."""
        confirm_locks()
        formats.write_document(self._own(f"removed/{number}"), self.version(number)._asdict())
        storage.remove(f"{self.folder(number)}/{GRAPH}")
        storage.remove(self.folder(number))

    def remove_old_ledgers(self) -> None:
        history, kept, folder = self.history(), self.numbers(), self._own("ledgers")
        needed = [*history[-RECENT_VERSIONS:], *(version for version in history if version.number in kept)]
        remove_all(sorted({f"{folder}/{name}" for name in storage.children(folder)} - set(map(self.ledger, needed))))

    def _release(self, staged: str, number: int) -> None:
        """TensorFlow Serving gives up for good on a number that it cannot load, so none is ever used again."""
        self._take(number)
        confirm_locks()
        if file_systems.can_rename(self.location):
            storage.rename(staged, self.folder(number))
            return
        # The folder shows once its first object is there, so the one long copy goes first. The graph marks it whole.
        sizes = {path: file.size for path, file in inventory.files_in(staged).items() if path != GRAPH}
        largest, *others = sorted(sizes, key=lambda path: -sizes[path])
        for paths in ([largest], others, [GRAPH]):
            if GRAPH in paths:
                confirm_locks()
            list(map_ahead(lambda path: storage.copy(f"{staged}/{path}", f"{self.folder(number)}/{path}"), paths))

    def _take(self, number: int) -> None:
        formats.write_document(self._own(f"taken/{number}"), {})

    def _remove_leftovers(self) -> None:
        for number in set(_numbered(self.location)) - set(self.numbers()):
            if self._is_leftover(number):
                self._take(number)
                remove_all([self.folder(number)])
                log.info(f"  removed the unfinished {self.folder(number)}")
        remove_all([self._own("new")])

    def _is_leftover(self, number: int) -> bool:
        """Whether the folder is partial, and ours. Releases up to 0.2.0 wrote the record first."""
        marks = (self._own(f"taken/{number}"), self._own(f"removed/{number}"), f"{self.folder(number)}/{VERSION_FILE}")
        return not self.has(number) and any(map(storage.exists, marks))

    def _own(self, name: str) -> str:
        return f"{self.location}/.photomill/{name}"


def _numbered(folder: str) -> list[int]:
    return sorted(int(name) for name in storage.children(folder) if name.isdecimal())


def _stage(saved_model: str, staged: str, version: Version, card: str) -> None:
    def copy(path: str) -> None:
        storage.write(f"{staged}/{path}", inventory.read_checked(f"{saved_model}/{path}", files[path].checksum))

    files = version.files or {}
    list(map_ahead(copy, files, 16))
    storage.write(f"{staged}/{MODEL_CARD}", card.encode())
    formats.write_document(f"{staged}/{VERSION_FILE}", version._asdict())


def _read(location: str) -> Version:
    version = Version(**formats.read_document(location))
    return version._replace(not_before=tuple(version.not_before), files=inventory.parsed(version.files or {}))


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return "unknown"
