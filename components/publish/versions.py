"""The serving directory: numbered SavedModels that TensorFlow Serving can watch. The highest is the served one."""

import contextlib
import getpass
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from .. import formats, storage
from ..errors import InputError
from ..locks import lock
from ..parallel import map_ahead
from ..served import TRAINED_FOLDER

RECORD = f"{TRAINED_FOLDER}/version.json"
MODEL_CARD = "assets.extra/model_card.md"


class Version(NamedTuple):
    model: str
    """The same for every copy of one exported model."""
    run: str
    data_day: str
    """The newest day that it was trained on, if the source has days."""
    listed_at: str
    """When its run listed the source."""
    accuracy: float
    training: dict[str, str]
    number: int = 0
    action: str = "published"
    """published, forced or rollback."""
    replaces: str = ""
    reason: str = ""
    by: str = ""
    at: str = ""
    not_before: tuple[str, str] = ("", "")
    """The day and listing that a successor must not be older than. A rollback keeps it, so no backfill undoes one."""


class Serving(NamedTuple):
    location: str

    def folder(self, number: int) -> str:
        return f"{self.location}/{number}"

    def lock(self) -> contextlib.AbstractContextManager[None]:
        return lock(f"{self._private}/lock")

    def numbers(self) -> list[int]:
        """The complete versions."""
        return [number for number in self._numbered(self.location) if self._is_complete(number)]

    def served(self) -> Version | None:
        newest = next(filter(self._is_complete, reversed(self._numbered(self.location))), None)
        return None if newest is None else self.version(newest)

    def version(self, number: int) -> Version:
        try:
            return _read(f"{self.folder(number)}/{RECORD}")
        except FileNotFoundError:
            raise InputError(
                f"{self.folder(number)} was not published by Photomill. Choose another serving_dir."
            ) from None

    def history(self) -> list[Version]:
        """Every version that there has been, oldest first."""
        kept = self.numbers()
        removed = [f"{self._removed}/{number}" for number in self._numbered(self._removed) if number not in kept]
        return sorted([*map_ahead(_read, removed), *map_ahead(self.version, kept)], key=lambda version: version.number)

    def add(self, saved_model: str, version: Version, card: Callable[[Version], str]) -> Version:
        """Make `saved_model` the served one. The caller holds the lock."""
        for number in self._numbered(self.location):
            if not self._is_complete(number) and storage.exists(f"{self.folder(number)}/{RECORD}"):
                storage.remove(self.folder(number))
        served = self.served()
        not_before = (version.data_day, version.listed_at)
        if served and version.action == "rollback":
            not_before = served.not_before
        version = version._replace(
            number=max([0, *self._numbered(self.location), *self._numbered(self._removed)]) + 1,
            replaces=served.model if served else "",
            by=_user(),
            at=now(),
            not_before=not_before,
        )
        # Where folders can be renamed, a version appears whole. Elsewhere it appears with `saved_model.pb`.
        destination = self.folder(version.number)
        target = f"{self._private}/staging" if storage.can_rename(self.location) else destination
        storage.remove(target)
        formats.write_document(f"{target}/{RECORD}", version._asdict())
        storage.write(f"{target}/{MODEL_CARD}", card(version).encode())
        storage.copy_folder(saved_model, target, without=(RECORD, MODEL_CARD))
        if target != destination:
            storage.rename(target, destination)
        return version

    def remove(self, number: int) -> None:
        """Delete an old version's files and keep its record."""
        formats.write_document(f"{self._removed}/{number}", self.version(number)._asdict())
        storage.remove(f"{self.folder(number)}/saved_model.pb")
        storage.remove(self.folder(number))

    @property
    def _private(self) -> str:
        return f"{self.location}/.photomill"

    @property
    def _removed(self) -> str:
        return f"{self._private}/removed"

    def _is_complete(self, number: int) -> bool:
        return storage.exists(f"{self.folder(number)}/saved_model.pb")

    @staticmethod
    def _numbered(folder: str) -> list[int]:
        return sorted(int(name) for name in storage.children(folder) if name.isdecimal())


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _read(location: str) -> Version:
    version = Version(**formats.read_document(location))
    return version._replace(not_before=tuple(version.not_before))


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return "unknown"
