"""Frees storage that no kept run or version needs."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from ..components import formats, storage
from ..components.buckets import SPLITS
from ..components.embeddings import segment_names
from ..components.locks import lock
from ..components.models.trained import unpack_ids
from ..components.photo_index import read_index
from ..components.records import Record, RecordStore, read_tables, tables_in
from .config import Config
from .runs import Run, RunRecord, all_records, serving_of
from .step_names import STEP_NAMES

# Between two Airflow tasks a run holds no lock, so an unfinished one is spared for this long.
UNFINISHED_DAYS = 2


class Freed(NamedTuple):
    runs: int
    versions: int
    size: int


def clean(config: Config, keep_runs: int, keep_versions: int, dry_run: bool = False) -> Freed:
    """Keep the newest runs and versions, the runs that made those versions, and all that they need."""
    serving = serving_of(config)
    with lock(f"{config.workdir}/locks/workdir"), serving.lock():
        numbers, records = serving.numbers(), all_records(config.workdir)
        makers = {serving.version(number).run for number in numbers[-keep_versions:]}
        newest = {record.id for record in [record for record in records if "accuracy" in record.result][-keep_runs:]}
        kept = [
            Run.of(record, config.workdir) for record in records if record.id in makers | newest or _may_go_on(record)
        ]
        old_runs = [
            Run.of(record, config.workdir).folder
            for record in records
            if record.id not in {run.record.id for run in kept}
        ]

        needed = _needed(kept)
        unused = [*old_runs, *_unused_outputs(config.workdir, kept), *_unused_shared(config.workdir, needed)]
        shards = {store: _unused_shards(store, needed) for store in _stores(config.workdir)}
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
                if location.startswith(f"{config.workdir}/steps/"):
                    storage.remove(f"{location}/manifest.json")
                storage.remove(location)
            for store, files in shards.items():
                _remove_shards(store, files)
            for number in old_versions:
                serving.remove(number)
    return freed


def _may_go_on(record: RunRecord) -> bool:
    is_recent = datetime.now(UTC) - datetime.fromisoformat(record.listed_at) < timedelta(UNFINISHED_DAYS)
    return is_recent and "publish" not in record.steps


class _Needed(NamedTuple):
    ids: set[str]
    packs: set[str]
    shards: set[str]
    encoders: set[str] | None
    """None while a kept run has yet to say which it uses."""


def _needed(kept: list[Run]) -> _Needed:
    def finished(step: str) -> list[Run]:
        runs = {run.key(step): run for run in kept if step in run.record.steps}
        return [run for run in runs.values() if storage.exists(f"{run.output(step)}/manifest.json")]

    ids, packs = set(), set()
    for run in finished("convert"):
        photos = read_index(run.output("convert"))
        ids |= {photo.id for photo in photos}
        packs |= {storage.name(storage.parent(pack)) for pack in {photo.pack for photo in photos} if pack}
    shards = {shard for run in finished("split") for name in SPLITS for shard in run.dataset.shards(name)}
    encoders = {key for run in finished("train") for key in run.report("train")["encoders"]}
    return _Needed(ids, packs, shards, encoders if all("evaluate" in run.record.steps for run in kept) else None)


def _digests_in(folder: str) -> list[str]:
    """Only names that we made, whatever else a user has put there."""
    return [name for name in storage.children(folder) if re.fullmatch(r"[0-9a-f]{20}", name)]


def _unused_outputs(workdir: str, kept: list[Run]) -> Iterator[str]:
    used = {run.output(step) for run in kept for step in run.record.steps if step != "publish"}
    for step in STEP_NAMES:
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
    return [
        RecordStore(f"{workdir}/records/{side}") for side in storage.children(f"{workdir}/records") if side.isdecimal()
    ]


def _unused_shards(store: RecordStore, needed: _Needed) -> list[str]:
    """A shard goes once no kept run has any photo in it. Shards do not span days, so old days go whole."""
    used = needed.shards | {store.shard(record.shard) for record in store.records().values() if record.id in needed.ids}
    converted = {store.shard(record.shard) for record in read_tables(f"{store.location}/photos", Record)}
    subsets = [store.shard(f"subsets/{name}") for name in storage.children(store.shard("subsets"))]
    return sorted(file for file in [*converted, *subsets] if file.replace(".parquet", ".tfrecord") not in used)


def _remove_shards(store: RecordStore, files: list[str]) -> None:
    gone = set(files)
    records = [
        record for record in read_tables(f"{store.location}/photos", Record) if store.shard(record.shard) not in gone
    ]
    left = {record.id for record in records}
    old = [*tables_in(f"{store.location}/files"), *tables_in(f"{store.location}/photos")]
    # The tables are merged into one pair as well, which keeps a long history quick to read.
    new = store.add(sorted(set(records)), [row for row in store.checked().values() if not row.id or row.id in left])
    for file in [*(table for table in old if table not in new), *files]:
        storage.remove(file)


def _size(location: str) -> int:
    file = storage.stat(location)
    return file.size if file else sum(file.size for file in storage.walk(location))
