"""Runs the chain: each step once per set of inputs, whichever run asks first."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from typing import Any

from ..components.core.models.weights import fetch_weights
from ..components.core.runtime import cluster, frameworks
from ..components.core.runtime.errors import DamagedFile, InputError, PhotomillError
from ..components.core.runtime.progress import log
from ..components.core.store.digests import digest
from ..components.core.store.locks import lock
from .advancing import Diverged, advance
from .config import Config
from .launchers import ranks
from .runs import beginning, caches
from .runs.outputs import whole_manifest
from .runs.results import conclude
from .runs.run import Run, RunRecord, load_record, safe_run_id
from .step_names import STEP_NAMES
from .wiring import converting, training

# Damage that only shows when a file is read sends a run back to its first step, at most so many times.
MOST_REPAIRS = 20


@frameworks.collecting_garbage_rarely()
def run(
    config: Config, day: date | None = None, until: str = "publish", run_id: str | None = None, resume: bool = False
) -> dict[str, Any]:
    """Run every step up to and including `until`, and return what `--json` prints.

    A recorded run called `run_id` goes on with its own photos and settings. With `resume`, only its step `until`
    is sent to an engine, as Airflow's tasks need.
    """
    if until not in STEP_NAMES:
        raise InputError(f"There is no step {until!r}. The steps are {', '.join(STEP_NAMES)}.")
    if config.launch.remote_steps:
        from .launchers.engines import run_on_engine

        return run_on_engine(config, day, until, run_id, resume, run)
    run_id = safe_run_id(run_id) if run_id else None
    recorded = load_record(config.workdir, run_id) if run_id else None
    if recorded and training.LAUNCH in os.environ:
        training.be_member(Run(config, recorded))
        return {}
    if recorded is None:
        beginning.check_source(config, day, run_id)
    steps = STEP_NAMES[: STEP_NAMES.index(until) + 1]
    place = cluster.find_place(config.train)
    meeting = f"{config.workdir}/locks/ranks/{digest(place and place.launch, str(day), run_id, until)}"
    if place and place.rank:
        return _follow(config, ranks.run_to_train(place.rank, meeting))
    # The lock is shared with other runs, and exclusive of `photomill clean`.
    with ranks.leading(place, meeting) as call_ranks, lock(f"{config.workdir}/locks/workdir", shared=True):
        start = time.perf_counter()
        generation, notices = caches.check(config.workdir)
        for notice in notices:
            log.warning(f"  {notice}")
        with beginning.run_in_turn(config, day, run_id, until, resume) as (current, fresh):
            current.generation, current.notices = generation, notices + current.notices
            try:
                return _run_steps(current, fresh, steps, call_ranks, start)
            finally:
                with suppress(PhotomillError):
                    caches.note(config.workdir)


def _run_steps(
    current: Run, fresh: RunRecord | None, steps: tuple[str, ...], call_ranks: Callable[[str], None], start: float
) -> dict[str, Any]:
    """`fresh` is the record to go on with if `current` repeats a run and turns out to differ from it."""
    goes_further = current.is_named and not current.record.has_finished(steps[-1])
    # A named run that is taken a step at a time, as Airflow does, is likely to train on this machine next.
    is_stepping = current.is_named and bool(current.record.steps) and cluster.CONTAINED not in os.environ
    current.will_train = "train" in steps or is_stepping
    if "train" in steps:
        _fetch_weights_early(current)
    repairs = 0
    while True:
        try:
            for step in steps:
                advance(current, step, call_ranks, start)
                start = time.perf_counter()
            return conclude(current, goes_further)
        except Diverged:
            if fresh is None or current.record is fresh:
                raise PhotomillError(f"The outputs of run {current.record.id} changed while it ran.") from None
            current.record = fresh
        except (DamagedFile, FileNotFoundError) as error:
            repairs += 1
            if repairs > MOST_REPAIRS or not _repair(current, DamagedFile.of(error)):
                raise


def _repair(current: Run, damage: DamagedFile) -> bool:
    """False if the file is not part of any cache."""
    if not caches.discard(current.config.workdir, damage.location):
        return False
    current.tell(caches.damage_notice(damage))
    current.generation = caches.check(current.config.workdir).generation
    current.manifests.clear()
    return True


def _fetch_weights_early(current: Run) -> None:
    """Unreachable weights should not be found out only after a long conversion."""
    config = current.config
    if current.record.steps or config.train.mode == "scratch":
        return
    if not whole_manifest(current.output("convert", converting.key(current)), "convert"):
        fetch_weights(config.model.backbone, config.model.weights)


def _follow(config: Config, run_id: str | None) -> dict[str, Any]:
    """A rank other than the chief, under mpirun or the like, only trains."""
    if record := load_record(config.workdir, run_id) if run_id else None:
        current = beginning.recorded_run(record, config, None)
        training.execute(current, current.output("train"))
    return {}
