"""Runs the chain: each step once per set of inputs, whichever run asks first."""

import time
from collections.abc import Callable
from datetime import date
from typing import cast

from ..components.core.data.reports import RunResult
from ..components.core.runtime import frameworks
from ..components.core.runtime.errors import DamagedFile, InputError, PhotomillError
from .config import Config
from .launchers import ranks
from .runs import caches
from .runs.advancing import Diverged, advance
from .runs.beginning import Request, begun
from .runs.results import conclude
from .runs.run import Run
from .runs.step import Step
from .steps import STEPS, waves

# Damage that only shows when a file is read sends a run back to its first step, at most so many times.
MOST_REPAIRS = 20


@frameworks.collecting_garbage_rarely()
def run(
    config: Config, day: date | None = None, until: str = "publish", run_id: str | None = None, resume: bool = False
) -> RunResult:
    """Run the step `until` and all that it needs, and return what `--json` prints.

    A recorded run called `run_id` goes on with its own photos and settings. With `resume`, only its step `until`
    is sent to an engine, as Airflow's tasks need.
    """
    if until not in STEPS:
        raise InputError(f"There is no step {until!r}. The steps are {', '.join(STEPS)}.")
    if config.launch.remote_steps:
        from .launchers.engines import run_on_engine

        return run_on_engine(config, day, until, run_id, resume, run)
    request, start = Request.checked(config, day, until, run_id, resume), time.perf_counter()
    if ranks.follow_chief(request):
        return cast(RunResult, {})
    has_sibling = any(STEPS[until] in wave and len(wave) > 1 for wave in waves("publish", config))
    with ranks.leading(request) as call_ranks, begun(request, has_sibling) as current:
        current.call_ranks = call_ranks
        goes_further = current.is_named and not current.facts.has_finished(until)
        return take_through(current, waves(until, current.config), lambda: conclude(current, goes_further), start)


def take_through[Result](current: Run, plan: list[list[Step]], end: Callable[[], Result], start: float) -> Result:
    """Advance through `plan`, and then call `end`. Whatever turns out to be damaged on the way is made again."""
    steps = [step for wave in plan for step in wave]
    # A run of an earlier release can have gone past a step that did not exist then.
    passed = {need for step in steps if current.facts.has_finished(step.name) for need in step.needs(current.config)}
    skipped = passed - set(current.facts.steps)
    for step in steps:
        step.check_first(current)
    repairs = 0
    while True:
        try:
            for wave in plan:
                advance(current, [step for step in wave if step.name not in skipped], start)
                start = time.perf_counter()
            return end()
        except Diverged:
            if current.afresh is None:
                raise PhotomillError(f"The outputs of run {current.facts.id} changed while it ran.") from None
            current.facts, current.afresh, skipped = current.afresh, None, set()
        except (DamagedFile, FileNotFoundError) as error:
            repairs, damage = repairs + 1, DamagedFile.of(error)
            if repairs > MOST_REPAIRS or not caches.discard(current.config.workdir, damage.location):
                raise
            current.tell(caches.damage_notice(damage))
            current.generation = caches.check(current.config.workdir).generation
            current.manifests.clear()
