"""Step 1: check every photo and store it as a record, once."""

import hashlib
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from ..core.data.buckets import Buckets
from ..core.data.photo_index import MISSING, Photo, status_counts, write_index
from ..core.data.records import Checked, Record, RecordStore, read_tables, tables_in
from ..core.runtime import beam_jobs, frameworks
from ..core.runtime.parallel import cores
from ..core.settings import BeamSettings, ConvertSettings
from ..core.sources.entry import Entry
from ..core.store import storage
from ..core.store.locks import confirm_locks, lock
from .rejections import check_rejected
from .worker import convert_batch

LEAST_BATCH_PHOTOS, BATCH_PHOTOS = 100, 1000
BATCH_BYTES = 64 * 2**20


class ConvertReport(NamedTuple):
    images: dict[str, int]
    new: int
    notices: list[str]


def convert(
    entries: Sequence[Entry],
    store: RecordStore,
    output: str,
    settings: ConvertSettings,
    beam: BeamSettings,
    buckets: Buckets,
    decoded_side: int,
    previous: Callable[[], list[Photo]] = list,
) -> ConvertReport:
    """Add the photos that `store` lacks, and write the index of `entries` to `output`.

    `buckets` only decides which photos share a shard, so that the split can use the shards as they are.
    `previous` gives the index of the last run on this source, which tells what is new.
    """
    keys = [file_key(entry) for entry in entries]
    # Dates that run together take turns here, so a photo that they share is converted by the first alone.
    with lock(f"{store.location}/lock"):
        pending = RecordStore(f"{store.location}/pending")
        stored, new = store.ids(), set()
        checked = store.checked(stored)
        if storage.children(pending.location):
            new = _commit(pending, store, stored, checked, after_crash=True)
        unchecked = {
            key: entry for key, entry in zip(keys, entries, strict=True) if key not in checked and not entry.status
        }
        if unchecked:
            known_file = f"{pending.location}/known-{uuid.uuid4().hex}"
            storage.write(known_file, bytes.fromhex("".join(stored)))
            work = partial(
                convert_batch,
                store=store,
                pending=pending,
                known_file=known_file,
                buckets=buckets,
                decoded_side=decoded_side,
            )
            _run(work, list(unchecked.items()), pending, beam)
            new |= _commit(pending, store, stored, checked, after_crash=False)

    photos = _mark_copies([_photo(entry, checked.get(key)) for key, entry in zip(keys, entries, strict=True)])
    write_index(output, photos)
    notices = check_rejected(photos, previous, settings.max_rejected, f"{output}/index.csv")
    return ConvertReport(status_counts(photos), len(new & {photo.id for photo in photos}), notices)


def file_key(entry: Entry) -> str:
    return hashlib.sha256(f"{entry.source}\0{entry.pack}\0{entry.size}\0{entry.stamp}".encode()).hexdigest()[:32]


def _run(work: "partial[None]", files: list[tuple[str, Entry]], pending: RecordStore, beam: BeamSettings) -> None:
    # Locally, every core gets the same number of batches.
    parts = cores() * -(-len(files) // (cores() * BATCH_PHOTOS)) if beam.is_local else beam_jobs.CLUSTER_BATCHES
    size = min(BATCH_PHOTOS, -(-len(files) // parts))
    batches = list(_batches(files, max(size, LEAST_BATCH_PHOTOS)))
    # A program that calls us may have set up a store or its credentials, which no other process would know of.
    locations = (pending.location, *(entry.span.location for _, entry in files))
    in_processes = frameworks.is_own_process or all(map(storage.is_local, locations))
    per_batch = len(files) / len(batches)
    with beam_jobs.polled_progress(
        "Converting photos", len(files), lambda: round(len(tables_in(f"{pending.location}/files")) * per_batch)
    ):
        beam_jobs.for_each_batch(work, batches, pending.location, beam, in_processes)


def _batches(files: list[tuple[str, Entry]], most: int) -> Iterator[list[tuple[str, Entry]]]:
    # A shard stays within one day, so that an earlier date never has to cut later photos out of it.
    for _, day in groupby(files, lambda file: file[1].day):
        batch, size = [], 0
        for file in day:
            if len(batch) == most or size > BATCH_BYTES:
                yield batch
                batch, size = [], 0
            batch.append(file)
            size += file[1].size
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
    for location in [*leftovers, pending.location]:
        confirm_locks()
        storage.remove(location)
    return {record.id for record in records}


def _photo(entry: Entry, checked: Checked | None) -> Photo:
    if entry.status:
        identity, status, reason = "", entry.status, entry.reason
    elif checked is None:
        identity, status, reason = "", "rejected", MISSING
    else:
        identity, status, reason = checked.id, checked.status or "accepted", checked.reason
    return Photo(
        entry.source,
        entry.label,
        entry.split,
        status,
        reason,
        identity,
        entry.group,
        entry.day,
        entry.pack,
        entry.offset,
        entry.size,
    )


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
