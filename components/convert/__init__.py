"""Checks every photo and stores it as a record, once."""

import math
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from itertools import groupby
from typing import Any

from ..core.data.photo_index import MISSING, Photo, status_counts, write_index
from ..core.data.records import Checked, Record, RecordStore, read_tables, tables_in
from ..core.data.reports import ConvertReport
from ..core.runtime import frameworks
from ..core.runtime.parallel import cores
from ..core.runtime.process_pool import ProcessPool
from ..core.runtime.progress import polled_bar
from ..core.settings import CLUSTER_BATCHES, BeamSettings, ConvertSettings
from ..core.sources.entry import Entry
from ..core.store import file_systems, locations, storage
from ..core.store.locks import confirm_locks, lock, remove_all
from .batch import Target, convert_batch
from .rejections import check_rejected

# A batch's load is its share of these limits. One with less than the least is not worth sending.
BATCH_PHOTOS, BATCH_BYTES, LEAST_LOAD = 1000, 64 * 2**20, 0.1


def convert(
    entries: Sequence[Entry],
    target: Target,
    output: str,
    settings: ConvertSettings,
    beam: BeamSettings,
    previous: Callable[[], list[Photo]] = list,
) -> ConvertReport:
    """Add the photos that the store lacks, and write the index of `entries` to `output`.

    `previous` gives the index of the last run on this source, which tells what is new.
    """
    store, keys = target.store, [entry.key for entry in entries]
    # Dates that run together take turns here, so a photo that they share is converted by the first alone.
    with lock(f"{store.location}/lock"):
        pending = RecordStore(f"{store.location}/pending")
        stored, new = store.ids(), set()
        checked = store.checked(stored)
        if storage.children(pending.location):
            new = _commit(pending, store, stored, checked, after_crash=True)
        by_key = zip(keys, entries, strict=True)
        unchecked = {key: entry for key, entry in by_key if key not in checked and not entry.status}
        if unchecked:
            target = target._replace(stored_ids=f"{pending.location}/known-{uuid.uuid4().hex}")
            storage.write(target.stored_ids, bytes.fromhex("".join(stored)))
            _run_pipeline(list(unchecked.values()), target, pending, beam)
            new |= _commit(pending, store, stored, checked, after_crash=False)

    photos = _mark_copies([_photo(entry, checked.get(key)) for key, entry in zip(keys, entries, strict=True)])
    write_index(output, photos)
    notices = check_rejected(photos, previous, settings.max_rejected, f"{output}/index.csv")
    return ConvertReport(images=status_counts(photos), new=len(new & {photo.id for photo in photos}), notices=notices)


def _run_pipeline(entries: list[Entry], target: Target, pending: RecordStore, beam: BeamSettings) -> None:
    batches = list(_batches(entries, beam))

    def done() -> int:
        return len(tables_in(f"{pending.location}/files")) * len(entries) // len(batches)

    with _local_pool(batches, target, beam) as pool, polled_bar("Converting photos", len(entries), done):
        # Only now, so that the processes start meanwhile, and a run with no new photos never loads Beam.
        frameworks.load_beam(beam.is_local)
        from ..core.runtime.beam_jobs import beam_pipeline
        from ..core.store.batches import CreateBatches
        from .transforms import ConvertPhotos, WriteRows

        with beam_pipeline(beam, min(2 * cores(), len(batches))) as pipeline:
            files = pipeline | CreateBatches(batches, f"{pending.location}/batches")
            _ = files | ConvertPhotos(target, pool) | WriteRows(pending)


def _local_pool(batches: list[list[Entry]], target: Target, beam: BeamSettings) -> AbstractContextManager[Any]:
    """A process per core, or None if processes would not help or could not open the files."""
    size = min(cores(), len(batches))
    by_scheme = {locations.protocol(entry.span.location): entry.span.location for batch in batches for entry in batch}
    used = [target.store.location, *by_scheme.values()]
    if not (beam.is_local and size > 1 and all(map(file_systems.is_open_to_children, used))):
        return nullcontext()
    store_modules = [type(file_systems.open_store(location)[0]).__module__ for location in used]
    return closing(ProcessPool(size, convert_batch.__module__, *store_modules))


def _batches(entries: list[Entry], beam: BeamSettings) -> Iterator[list[Entry]]:
    def load(entry: Entry) -> float:
        return max(1 / BATCH_PHOTOS, entry.size / BATCH_BYTES)

    # Batches are alike in load, and locally every core gets as many, so that no core is left to finish alone.
    total = sum(map(load, entries))
    parts = cores() * math.ceil(total / cores()) if beam.is_local else CLUSTER_BATCHES
    full = min(1, max(LEAST_LOAD, total / parts))
    # A shard stays within one day, so that an earlier date never has to cut later photos out of it.
    for _, day in groupby(entries, lambda entry: entry.day):
        batch, filled = [], 0.0
        for entry in day:
            if filled >= full:
                yield batch
                batch, filled = [], 0.0
            batch.append(entry)
            filled += load(entry)
        yield batch


def _commit(
    pending: RecordStore, store: RecordStore, stored: set[str], checked: dict[str, Checked], after_crash: bool
) -> set[str]:
    """Move the workers' rows into the store, `stored` and `checked`, and return the new ids.

    Only whole batches count. A run that was killed can have left part of one, and its workers can outlive it.
    """
    rows = list(read_tables(f"{pending.location}/files", Checked))
    shards = store.shard_names()
    records = [record for record in read_tables(f"{pending.location}/photos", Record) if record.shard in shards]
    stored |= {record.id for record in records}
    rows = [row for row in rows if not row.id or row.id in stored]
    confirm_locks()
    store.add(records, rows)
    checked |= {row.key: row for row in rows}
    unlisted = shards - {record.shard for record in store.all_records()} if after_crash else set()
    leftovers = [store.shard(name) for name in unlisted if name.endswith((".tfrecord", ".partial"))]
    remove_all([*leftovers, pending.location])
    return {record.id for record in records}


def _photo(entry: Entry, checked: Checked | None) -> Photo:
    if entry.status:
        identity, status, reason = "", entry.status, entry.reason
    elif checked is None:
        identity, status, reason = "", "rejected", MISSING
    else:
        identity, status, reason = checked.id, checked.status or "accepted", checked.reason
    listed = entry.group, entry.day, entry.pack, entry.offset, entry.size
    return Photo(entry.source, entry.label, entry.split, status, reason, identity, *listed)


def _mark_copies(photos: list[Photo]) -> list[Photo]:
    """Byte-identical files count once, and not at all if their labels disagree."""
    copies = defaultdict(list)
    for position, photo in enumerate(photos):
        if photo.id:
            copies[photo.id].append(position)
    for positions in copies.values():
        # The oldest copy stands for all, unless the user trains on one: then it must not be scored as well.
        positions.sort(key=lambda position: photos[position].split != "train")
        first = photos[positions[0]]
        other = next((photos[at] for at in positions if photos[at].label != first.label), None)
        for position in positions if other else positions[1:]:
            photo = photos[position]
            if other:
                rival = other if photo.label == first.label else first
                status, reason = "conflict", f"the same photo is labelled {rival.label} in {rival.source}"
            else:
                status, reason = "duplicate", f"it is a copy of {first.source}"
            photos[position] = photo._replace(status=status, reason=reason)
    return photos
