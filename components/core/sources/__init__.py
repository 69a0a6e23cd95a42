"""Lists a source: folders, manifests, archives or TFRecords, whole or by day. No photo is decoded here."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from functools import partial
from typing import NamedTuple

from ..runtime.days import latest_day
from ..runtime.errors import InputError
from ..runtime.parallel import map_ahead
from ..runtime.progress import count, some
from ..settings import SourceSettings
from ..store import locations, storage
from . import archives, manifests
from .entry import Entry, is_clutter, is_clutter_folder, looks_like_photo, looks_like_tfrecord, split_of_file
from .folders import label_by_folder
from .labels import unify_labels
from .packs import unpacked
from .partitions import Partition, find_partitions, is_dated
from .renaming import Renames, Renaming

# An entry, and its path inside the source if its folders have yet to give it a label.
Found = tuple[str | None, Entry]


class Listing(NamedTuple):
    entries: list[Entry]
    notices: list[str]
    first_day: str
    """Where `source.window_days` begins. Empty without it."""
    last_day: str
    """The newest day that has files or is skipped. A run that skips a day is no older than one that took it in."""


def list_source(
    source: str,
    day: date | None,
    settings: SourceSettings,
    packs_dir: str,
    known: list[str],
    excluded: Sequence[str],
    renames: Renames | None = None,
) -> Listing:
    """Everything in `source` up to and including `day`, except for what lies in an `excluded` folder."""
    partitions, first_day, notices = _partitions(source, day, settings)
    skipped = sorted({partition.day for partition in partitions} & set(map(str, settings.skip_days)))
    partitions = [partition for partition in partitions if partition.day not in skipped]
    if skipped and not partitions:
        raise InputError(f"source.skip_days leaves no day of {source}.")
    if skipped:
        notices.append(f"Left out by source.skip_days: {some(skipped)}.")
    find = partial(_find, settings=settings, packs_dir=packs_dir, excluded=excluded)
    found, each = [], map if locations.is_local(source) else partial(map_ahead, threads=8)
    for partition, files in zip(partitions, each(find, partitions), strict=True):
        found += [(path, entry._replace(day=partition.day)) for path, entry in files] if partition.day else files
    entries = [entry for path, entry in found if path is None]
    entries += label_by_folder([(path, entry) for path, entry in found if path is not None], source, settings)
    entries, unused = Renaming(renames or {}, settings.case_sensitive_labels).apply(list(map(_storable, entries)))
    entries, merged = unify_labels(entries, known, settings.case_sensitive_labels)
    if not entries:
        raise InputError(f"{source} has no photos. It should hold one folder of photos per class.")
    if settings.group_pattern:
        entries, ungrouped = _grouped(entries, settings.group_pattern)
        notices += ungrouped
    entries.sort(key=lambda entry: (entry.day, entry.source))
    return Listing(entries, notices + unused + merged, first_day, max([entries[-1].day, *skipped]))


def _partitions(source: str, day: date | None, settings: SourceSettings) -> tuple[list[Partition], str, list[str]]:
    """The days in the window, the day on which that begins, and notices."""
    if not is_dated(source):
        if name := next((name for name in ("window_days", "skip_days") if getattr(settings, name)), None):
            raise InputError(f"source.{name} needs a source with {{date}} in it, and {source} has none.")
        return [Partition("", source)], "", []
    partitions, notices = find_partitions(source)
    today = latest_day()
    future = [partition.location for partition in partitions if partition.day > today]
    partitions = [partition for partition in partitions if partition.day <= today]
    if not partitions:
        raise InputError(f"Every day of {source} lies in the future: {some(future, 3)}.")
    if future:
        notices.append(f"Left out, because their date lies in the future: {some(future, 3)}. Is it mistyped?")
    last = min(str(day), today) if day else partitions[-1].day
    end, days = date.fromisoformat(last), settings.window_days
    first = str(end - timedelta(min(days, end.toordinal()) - 1)) if days else ""
    chosen = [partition for partition in partitions if first <= partition.day <= last]
    if not chosen:
        period = f"from {first} to {last}" if first else f"on or before {last}"
        span = f"from {partitions[0].day} to {partitions[-1].day}"
        raise InputError(f"{source} has no day {period}. Its days run {span}.")
    return chosen, first, notices


def _find(partition: Partition, settings: SourceSettings, packs_dir: str, excluded: Sequence[str]) -> list[Found]:
    location = partition.location
    try:
        file = storage.stat(location)
    except FileNotFoundError:
        raise InputError(f"{location} does not exist.") from None
    name = location.partition("?")[0].lower() if location.startswith("http") else location.lower()
    if file and name.endswith(manifests.SUFFIXES):
        return [(None, entry) for entry in _manifest_entries(location, settings.group_column)]
    if settings.group_column:
        raise InputError(f"source.group_column needs a manifest, which {location} is not. Use source.group_pattern.")
    if file and name.endswith(archives.SUFFIXES):
        return [*unpacked(file, partial(archives.archive_members, location), packs_dir)]
    if file and not looks_like_tfrecord(name):
        raise InputError(f"{location} is not a folder, a manifest (.csv, .tsv, .jsonl), an archive or a TFRecord file.")

    # Days are already listed side by side.
    files = {locations.name(location): file} if file else files_below(location, excluded, not partition.day)
    records = {path: file for path, file in files.items() if looks_like_tfrecord(path)}
    if records and not any(map(looks_like_photo, files)):
        return [(None, entry) for item in records.items() for entry in _record_entries(*item, settings, packs_dir)]
    return [(path, _file_entry(file)) for path, file in files.items()]


def _file_entry(file: storage.File) -> Entry:
    entry = Entry(file.location, size=file.size, stamp=file.stamp)
    if file.stamp == storage.LINK_LOOP:
        return entry._replace(status="rejected", reason="it is a link that leads back to itself")
    return entry


def files_below(folder: str, excluded: Sequence[str] = (), side_by_side: bool = False) -> dict[str, storage.File]:
    """The user's files by their path inside `folder`, without what lies in an `excluded` folder by any route."""
    # A source can itself lie in the work directory, as the demo's does.
    ours = [other for other in map(locations.real, excluded) if not locations.is_inside(locations.real(folder), other)]

    def skip(name: str, real_path: str) -> bool:
        return is_clutter_folder(name) or any(locations.is_inside(real_path, other) for other in ours)

    # An object store is listed whole, so nothing was pruned there.
    prefixes = tuple(f"{other}/" for other in ours)
    files = [file for file in storage.walk(folder, skip, side_by_side) if not file.location.startswith(prefixes)]
    paths = {file.location[len(folder) + 1 :]: file for file in files}
    return {path: file for path, file in paths.items() if not is_clutter(path)}


def _record_entries(path: str, file: storage.File, settings: SourceSettings, packs_dir: str) -> Iterator[Entry]:
    from .foreign_records import tfrecord_members

    members = partial(tfrecord_members, file.location, settings.record_shape)
    for _, entry in unpacked(file, members, packs_dir, settings.record_shape):
        if entry.label:
            yield entry._replace(split=split_of_file(path))
        else:
            yield entry._replace(status="unlabelled", reason="the record has no label")


def _manifest_entries(location: str, group_column: str | None) -> list[Entry]:
    def entry_of(row: manifests.Row) -> Entry:
        line = f"line {row.line} of {locations.name(location)}"
        source = locations.absolute(row.path, locations.parent(location)) if row.path else location
        entry = Entry(source, row.label, row.split, row.group)
        if not row.path:
            return entry._replace(status="rejected", reason=f"{line} has no path")
        if not row.label:
            return entry._replace(status="unlabelled", reason=f"{line} has no label")
        if locations.is_local(source) and not locations.is_local(location):
            return entry._replace(status="rejected", reason=f"{line}: a remote manifest may not name local files")
        try:
            file = storage.stat(source)
        except FileNotFoundError:
            return entry._replace(status="rejected", reason=f"the file is missing ({line})")
        if file is None:
            return entry._replace(status="rejected", reason=f"it is a folder ({line})")
        return entry._replace(size=file.size, stamp=file.stamp)

    rows = manifests.parse_manifest(storage.read(location), location, group_column)
    all_local = locations.is_local(location) and all(locations.is_local(row.path) for row in rows)
    return list((map if all_local else map_ahead)(entry_of, rows))


def _storable(entry: Entry) -> Entry:
    """Python shows a name that is not UTF-8 with surrogates, which no table or page can hold."""
    if entry.source.isascii() or (source := entry.source.encode(errors="backslashreplace").decode()) == entry.source:
        return entry
    return Entry(source, day=entry.day, status="rejected", reason="its name is not UTF-8")


def _grouped(entries: list[Entry], pattern: str) -> tuple[list[Entry], list[str]]:
    matches = [re.search(pattern, entry.source) for entry in entries]
    if not any(matches):
        raise InputError(f"source.group_pattern {pattern!r} matches no photo, such as {entries[0].source}.")
    grouped = [
        entry._replace(group=match[1 if match.re.groups else 0] or "") if match else entry
        for entry, match in zip(entries, matches, strict=True)
    ]
    notice = f"source.group_pattern does not match {count(matches.count(None), 'photo')}; each stands alone."
    return grouped, [notice] if None in matches else []
