"""Frees storage that no kept run or version needs."""

import itertools
from contextlib import nullcontext, suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from ...components.core.data.dataset import SPLITS
from ...components.core.data.photo_index import read_index
from ...components.core.data.records import stores_in
from ...components.core.data.reports import ConvertReport, EmbedReport, Report, SplitReport, TrainReport
from ...components.core.models.embedding_store import EmbeddingStore
from ...components.core.runtime.errors import DamagedFile
from ...components.core.runtime.progress import log
from ...components.core.sources.packs import unused_packs
from ...components.core.store import storage
from ...components.core.store.locks import lock, remove_all
from ..config import Config
from . import caches
from .facts import RunFacts, all_runs, run_folder
from .outputs import unused_outputs, whole_manifest
from .run import Run, serving_of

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
        numbers, runs = serving.numbers(), all_runs(workdir)
        spared = {serving.version(number).run for number in numbers[-keep_versions:]} | _newest(runs, keep_runs)
        kept = [Run.of(facts, workdir) for facts in runs if facts.id in spared or _may_go_on(facts)]
        spared |= {run.facts.id for run in kept}
        old_runs = [run_folder(workdir, facts.id) for facts in runs if facts.id not in spared]

        # Whatever points to a file comes before the file, so that a clean that is killed does no harm.
        unused, shards = list(old_runs), {}
        if len(runs) == len(_recorded(workdir)) and (needed := _needed(kept)):
            unused += unused_outputs(workdir, {run.output(step) for run in kept for step in run.facts.steps})
            unused += unused_packs(f"{workdir}/unpacked", needed.packs)
            unused += EmbeddingStore(f"{workdir}/embeddings").unused(needed.ids, needed.encoders)
            shards = {store: store.unused(needed.ids, needed.shards) for store in stores_in(f"{workdir}/records")}
        else:
            log.warning("A kept run is damaged, so what it needs is unknown, and no cache is cleaned.")
        old_versions = numbers[:-keep_versions]
        size = _size([*unused, *map(serving.folder, old_versions), *itertools.chain(*shards.values())])
        if not dry_run:
            remove_all(unused)
            for store, files in shards.items():
                store.remove(files)
            for number in old_versions:
                serving.remove(number)
            serving.remove_old_ledgers()
            caches.check(workdir, trusts_new=True)
    return Freed(len(old_runs), len(old_versions), size)


def _newest(runs: list[RunFacts], number: int) -> set[str]:
    """Counted twice, so that runs which stopped early are kept, and do not crowd out those with a model."""
    with_model = [facts for facts in runs if "accuracy" in facts.result]
    return {facts.id for facts in runs[-number:] + with_model[-number:]}


def _recorded(workdir: str) -> list[str]:
    return [name for name in storage.children(f"{workdir}/runs") if storage.exists(f"{workdir}/runs/{name}/run.json")]


def _may_go_on(facts: RunFacts) -> bool:
    is_recent = datetime.now(UTC) - datetime.fromisoformat(facts.listed_at) < timedelta(UNFINISHED_DAYS)
    return is_recent and "publish" not in facts.steps


class _Needed(NamedTuple):
    ids: set[str]
    packs: set[str]
    shards: set[str]
    encoders: set[str] | None
    """None while a kept run has yet to say which it uses."""


def _needed(kept: list[Run]) -> _Needed | None:
    """None if a kept run's list of photos cannot be read."""

    def finished(step: str) -> list[Run]:
        return list({run.key(step): run for run in kept if run.facts.has_finished(step)}.values())

    def whole(kind: type[Report]) -> list[Run]:
        return [run for run in finished(kind.step) if whole_manifest(run.output(kind.step), kind)]

    ids, packs = set(), set()
    for run in finished("convert"):
        if not whole_manifest(run.output("convert"), ConvertReport):
            log.warning(f"The index of run {run.facts.id} is damaged. `photomill convert --run-id` makes it again.")
            return None
        photos = read_index(run.output("convert"))
        with suppress(FileNotFoundError, DamagedFile):
            photos += read_index(run.trusted_index)
        ids |= {photo.id for photo in photos}
        packs |= {photo.pack for photo in photos}
    shards = {shard for run in whole(SplitReport) for name in SPLITS for shard in run.dataset.shards(name)}
    encoders = {key for run in whole(TrainReport) for key in run.report(TrainReport).encoders}
    encoders |= {run.report(EmbedReport).encoder for run in whole(EmbedReport)}
    unscored = [run.facts for run in kept if "evaluate" not in run.facts.steps]
    is_undecided = any(_may_go_on(facts) or "train" in facts.steps for facts in unscored)
    return _Needed(ids, packs, shards, None if is_undecided else encoders)


def _size(locations: list[str]) -> int:
    sizes = {}
    for location in locations:
        with suppress(FileNotFoundError):
            file = storage.stat(location)
            sizes |= {file.location: file.size for file in ([file] if file else storage.walk(location))}
    return sum(sizes.values())
