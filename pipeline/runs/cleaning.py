"""Frees storage that no kept run or version needs."""

import re
from collections.abc import Iterator
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from ...components.core.data.buckets import SPLITS
from ...components.core.data.ids import unpack_ids
from ...components.core.data.photo_index import read_index
from ...components.core.data.records import SUBSETS, Record, RecordStore, read_tables, tables_in
from ...components.core.models.embeddings import segment_names
from ...components.core.runtime.progress import log
from ...components.core.store import formats, storage
from ...components.core.store.locks import confirm_locks, lock
from ..config import Config
from ..steps import STEPS
from . import caches
from .outputs import MANIFEST, whole_manifest
from .run import Run, RunRecord, all_records, run_folder, serving_of

# Between two Airflow tasks a run holds no lock, so an unfinished one is spared for this long.
UNFINISHED_DAYS = 2


class Freed(NamedTuple):
    runs: int
    versions: int
    size: int


def clean(config: Config, keep_runs: int, keep_versions: int, dry_run: bool = False) -> Freed:
    """Keep the newest runs and versions, the runs that made those versions, and all that they need."""
    serving, workdir = serving_of(config), config.workdir
    with lock(f"{workdir}/locks/workdir"), nullcontext() if dry_run else serving.lock():
        for notice in [] if dry_run else caches.check(workdir).notices:
            log.warning(notice)
        numbers, records = serving.numbers(), all_records(workdir)
        spared = {serving.version(number).run for number in numbers[-keep_versions:]} | _newest(records, keep_runs)
        kept = [Run.of(record, workdir) for record in records if record.id in spared or _may_go_on(record)]
        spared |= {run.record.id for run in kept}
        old_runs = [run_folder(workdir, record.id) for record in records if record.id not in spared]

        unused, shards = list(old_runs), {}
        if len(records) == len(_recorded(workdir)) and (needed := _needed(kept)):
            unused += [*_unused_outputs(workdir, kept), *_unused_shared(workdir, needed)]
            shards = {store: _unused_shards(store, needed) for store in _stores(workdir)}
        else:
            log.warning("A kept run is damaged, so what it needs is unknown, and no cache is cleaned.")
        old_versions = numbers[:-keep_versions]
        everything = [
            *unused,
            *map(serving.folder, old_versions),
            *(file for files in shards.values() for file in files),
        ]
        freed = Freed(len(old_runs), len(old_versions), sum(map(_size, everything)))
        if not dry_run:
            # Whatever points to a file goes before the file, so that a clean that is killed does no harm.
            for location in unused:
                confirm_locks()
                if location.startswith(f"{workdir}/steps/"):
                    storage.remove(f"{location}/{MANIFEST}")
                storage.remove(location)
            for store, files in shards.items():
                _remove_shards(store, files)
            for number in old_versions:
                serving.remove(number)
            caches.note(workdir)
    return freed


def _newest(records: list[RunRecord], number: int) -> set[str]:
    """Counted twice, so that runs which stopped early are kept, and do not crowd out those with a model."""
    with_model = [record for record in records if "accuracy" in record.result]
    return {record.id for record in records[-number:] + with_model[-number:]}


def _recorded(workdir: str) -> list[str]:
    return [name for name in storage.children(f"{workdir}/runs") if storage.exists(f"{workdir}/runs/{name}/run.json")]


def _may_go_on(record: RunRecord) -> bool:
    is_recent = datetime.now(UTC) - datetime.fromisoformat(record.listed_at) < timedelta(UNFINISHED_DAYS)
    return is_recent and "publish" not in record.steps


class _Needed(NamedTuple):
    ids: set[str]
    packs: set[str]
    shards: set[str]
    encoders: set[str] | None
    """None while a kept run has yet to say which it uses."""


def _needed(kept: list[Run]) -> _Needed | None:
    """None if a kept run's list of photos cannot be read."""

    def finished(step: str) -> list[Run]:
        return list({run.key(step): run for run in kept if run.record.has_finished(step)}.values())

    def whole(step: str) -> list[Run]:
        return [run for run in finished(step) if whole_manifest(run.output(step), step)]

    ids, packs = set(), set()
    for run in finished("convert"):
        if not whole_manifest(run.output("convert"), "convert"):
            log.warning(f"The index of run {run.record.id} is damaged. `photomill convert --run-id` makes it again.")
            return None
        photos = read_index(run.output("convert"))
        ids |= {photo.id for photo in photos}
        packs |= {storage.name(storage.parent(pack)) for pack in {photo.pack for photo in photos} if pack}
    shards = {shard for run in whole("split") for name in SPLITS for shard in run.dataset.shards(name)}
    encoders = {key for run in whole("train") for key in run.report("train")["encoders"]}
    is_undecided = any("evaluate" not in run.record.steps and _may_embed(run.record) for run in kept)
    return _Needed(ids, packs, shards, None if is_undecided else encoders)


def _may_embed(record: RunRecord) -> bool:
    return _may_go_on(record) or "train" in record.steps


def _digests_in(folder: str) -> list[str]:
    """Only names that we made, whatever else a user has put there."""
    return [name for name in storage.children(folder) if re.fullmatch(r"[0-9a-f]{20}", name)]


def _unused_outputs(workdir: str, kept: list[Run]) -> Iterator[str]:
    used = {run.output(step) for run in kept for step in run.record.steps if step != "publish"}
    for step in STEPS:
        outputs = (f"{workdir}/steps/{step}/{key}" for key in _digests_in(f"{workdir}/steps/{step}"))
        yield from (output for output in outputs if output not in used)


def _unused_shared(workdir: str, needed: _Needed) -> Iterator[str]:
    for key in set(_digests_in(f"{workdir}/unpacked")) - needed.packs:
        yield from (f"{workdir}/unpacked/{key}/members.parquet", f"{workdir}/unpacked/{key}")
    for key in _digests_in(f"{workdir}/embeddings"):
        folder = f"{workdir}/embeddings/{key}"
        if needed.encoders is not None and key not in needed.encoders:
            yield folder
            continue
        for name in segment_names(folder):
            if needed.ids.isdisjoint(unpack_ids(formats.read_arrays(f"{folder}/{name}")["ids"])):
                yield f"{folder}/{name}"


def _stores(workdir: str) -> list[RecordStore]:
    names = [name for name in storage.children(f"{workdir}/records") if re.fullmatch(caches.STORE_NAME, name)]
    return [RecordStore(f"{workdir}/records/{name}") for name in names]


def _unused_shards(store: RecordStore, needed: _Needed) -> list[str]:
    """A shard goes once no kept run has any photo in it. Shards do not span days, so old days go whole."""
    used = needed.shards | {store.shard(record.shard) for record in store.records().values() if record.id in needed.ids}
    converted = {store.shard(record.shard) for record in read_tables(f"{store.location}/photos", Record)}
    subsets = [store.shard(f"{SUBSETS}/{name}") for name in storage.children(store.shard(SUBSETS))]
    return sorted(file for file in [*converted, *subsets] if file.replace(".parquet", ".tfrecord") not in used)


def _remove_shards(store: RecordStore, files: list[str]) -> None:
    gone = set(files)
    records = [record for record in store.all_records() if store.shard(record.shard) not in gone]
    old = [*tables_in(f"{store.location}/files"), *tables_in(f"{store.location}/photos")]
    # The tables are merged into one pair as well, which keeps a long history quick to read.
    new = store.add(sorted(set(records)), list(store.checked({record.id for record in records}).values()))
    for file in [*(table for table in old if table not in new), *files]:
        confirm_locks()
        storage.remove(file)


def _size(location: str) -> int:
    try:
        file = storage.stat(location)
    except FileNotFoundError:
        return 0
    return file.size if file else sum(file.size for file in storage.walk(location))
