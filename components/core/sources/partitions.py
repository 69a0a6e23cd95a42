"""Finds the days of a source that has `{date}` in it."""

import re
from datetime import date
from typing import NamedTuple

from ..runtime.errors import InputError
from ..runtime.progress import some
from ..settings import ANY_DAY
from ..store import locations, storage
from .entry import is_clutter

_PLACEHOLDER = re.compile(r"\{date(?::([^}]*))?\}")
_FIELDS = {"Y": r"\d{4}", "m": r"\d\d?", "d": r"\d\d?"}


class Partition(NamedTuple):
    day: str
    location: str


def is_dated(source: str) -> bool:
    return bool(_PLACEHOLDER.search(source))


def find_partitions(source: str) -> tuple[list[Partition], list[str]]:
    """Every day that exists, oldest first, and notices about names that were passed over."""
    root = locations.parent(_PLACEHOLDER.split(source)[0])
    # A date's format may hold slashes, which then separate folders like any other.
    template = _PLACEHOLDER.sub(_as_fields, source.removeprefix(root).lstrip("/").replace("%", "%%"))
    found: list[tuple[str, dict[str, int]]] = [(root, {})]
    strays: list[str] = []
    for level in template.split("/"):
        pattern, deeper = _pattern(level), []
        for folder, known in found:
            for child in storage.children(folder):
                if match := pattern.fullmatch(child):
                    fields = {field: int(text) for field, text in match.groupdict().items() if field in _FIELDS}
                    deeper.append((f"{folder}/{child}", known | fields))
                elif pattern.groups and not is_clutter(child) and re.search(r"\d", child):
                    strays.append(f"{folder}/{child}")
        found = deeper

    partitions = []
    for location, fields in found:
        try:
            partitions.append(Partition(date(fields["Y"], fields["m"], fields["d"]).isoformat(), location))
        except ValueError:
            strays.append(location)
    advice = "Give other spellings as a format, such as {date:%d.%m.%Y} or {date:%Y/%m/%d}."
    if not partitions:
        raise InputError(f"No day matches {source}." + (f" There is {some(strays, 2)}. {advice}" if strays else ""))
    notices = [f"Not read, because they do not match {source}: {some(strays, 3)}. {advice}"] if strays else []
    return sorted(partitions), notices


def _as_fields(placeholder: re.Match[str]) -> str:
    spelling = (placeholder[1] or "").replace("%%", "%")
    if spelling and sorted(re.findall("%(.)", spelling)) != sorted(_FIELDS):
        raise InputError(f"The date format {spelling} must have %Y, %m and %d once each, and no other field.")
    return spelling or "%*"


def _pattern(level: str) -> re.Pattern[str]:
    def translate(piece: str) -> str:
        if piece == "%*":
            return ANY_DAY
        if piece.startswith("%") and piece[1] in _FIELDS:
            return f"(?P<{piece[1]}>{_FIELDS[piece[1]]})"
        return re.escape(piece.replace("%%", "%"))

    try:
        return re.compile("".join(map(translate, re.split("(%.)", level))))
    except re.error:
        raise InputError("A file or folder name in the source can hold {date} only once.") from None
