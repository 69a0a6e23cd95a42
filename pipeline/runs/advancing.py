"""Takes a run through one wave of steps: finds each output or makes it, and holds the run to its facts."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, cast

from ...components.core.data.reports import Report
from ...components.core.models.encoder import FEATURE_CODE
from ...components.core.runtime.errors import DamagedFile, InputError, naming_a_full_disk
from ...components.core.runtime.progress import log
from ...components.core.store import storage
from ...components.core.store.keys import code_tag
from ...components.core.store.locks import confirm_locks, lock
from ..launchers import group
from . import caches, outputs
from .facts import StepEntry
from .outputs import Manifest
from .recorded_settings import outdated_settings
from .run import Run
from .step import Step

# A manifest, and the seconds that other processes took to make the output, if they did.
Made = tuple[Manifest[Any], float]


class Diverged(Exception):
    """Repeating a run would give something else, so it has to be a new run."""


def advance(run: Run, wave: Sequence[Step], start: float) -> None:
    """Add the steps to `run.passed`, and to its facts. One is made in this process, and any others beside it."""
    lines = []
    with ExitStack() as held:
        found = {step: _find(run, step, held) for step in wave}
        unmade = {step: key for step, (key, manifest) in found.items() if manifest is None}
        begun = {step: _begin(run, step, unmade[step], held, is_beside=at > 0) for at, step in enumerate(unmade)}
        for step, (key, reused) in found.items():
            manifest, own_seconds = (reused, 0) if reused else begun[step]()
            seconds, start = max(round(own_seconds or time.perf_counter() - start, 2), 0.01), time.perf_counter()
            entry: StepEntry = {"key": key, "reused": bool(reused), "seconds": seconds}
            _note(run, step, entry, manifest)
            lines.append(f"{step.name:<10}{seconds:>7.1f} s  {'unchanged' if reused else manifest.report.summary()}")
    # Only now, since a line would break up another process's progress bar.
    for line in lines:
        log.info(line)


def _find(run: Run, step: Step, held: ExitStack) -> tuple[str, Manifest[Any] | None]:
    """The output's key, and its manifest. If it has none yet, its lock is now `held`."""
    if step.key is None:
        return "", None
    recorded = run.key(step.name) if run.facts.has_finished(step.name) else None
    # A named run keeps what it has, since a new key would need the step's code and weights again.
    keeps_key = run.is_named and (step.settled_by or step.name) in run.facts.steps
    if recorded and keeps_key and (manifest := _whole(run, step, recorded)):
        return recorded, manifest
    if run.is_named:
        _check_that_it_can_go_on(run, step)
    key = step.key(run)
    if recorded and key != recorded and (step.defining or not run.is_named):
        raise _departure(run, step)
    if manifest := _whole(run, step, key):
        return key, manifest
    held.enter_context(lock(f"{run.config.workdir}/locks/{step.name}-{key}"))
    # Another run may have made the output while this one waited.
    return key, _whole(run, step, key)


def _whole(run: Run, step: Step, key: str) -> Manifest[Any] | None:
    """The manifest of a finished output that is sound. A damaged one is named, and no longer counts as finished."""
    output = run.output(step.name, key)
    try:
        manifest = outputs.checked_manifest(output, step.report)
        if manifest and step.check and manifest.generation != run.generation:
            step.check(run, output)
            manifest._replace(generation=run.generation).write(output)
        return manifest
    except DamagedFile as damage:
        run.tell(caches.damage_notice(damage))
        storage.remove(f"{output}/{outputs.MANIFEST}")
        return None


def _begin(run: Run, step: Step, key: str, held: ExitStack, is_beside: bool) -> Callable[[], Made]:
    """Start any processes that the step takes, and return a function that waits for them, or else makes it here."""
    if step.key is None:
        return lambda: (Manifest(cast(Report, step.make(run, run.folder)), {}), 0)
    output, is_group = run.output(step.name, key), step.uses_workers(run.config) and group.is_wanted(run.config.train)
    confirm_locks()
    step.prepare(run, output)
    is_apart = is_group or (is_beside and group.has_room_beside(run.config))
    wait = held.enter_context(group.started(run, step, output, is_group)) if is_apart else None

    def finish() -> Made:
        with naming_a_full_disk():
            report, seconds = wait() if wait else (cast(Report, step.make(run, output)), 0)
        return outputs.finish(output, report, step.defining, run.generation), seconds

    return finish


def _note(run: Run, step: Step, entry: StepEntry, manifest: Manifest[Any]) -> None:
    name, met = step.name, run.passed.get(step.name)
    recorded = run.facts.steps[name] if run.facts.has_finished(name) else None
    if step.key:
        run.manifests[run.output(name, entry["key"])] = manifest
    if manifest.content:
        entry["content"] = manifest.content
    # After a repair the steps are met again, and what this call made must not pass for reused.
    if not (entry["reused"] and met and met["key"] == entry["key"]):
        run.passed[name] = entry
    # The facts of releases up to 0.2.0 note no content, and their named runs have to be taken on trust.
    if recorded and recorded.get("content") != entry.get("content") and ("content" in recorded or not run.is_named):
        raise _departure(run, step)
    if not recorded or recorded["key"] != entry["key"]:
        run.facts.steps[name] = run.passed[name]
        if not run.passed[name]["reused"] or run.is_shared:
            run.save()


def _check_that_it_can_go_on(run: Run, step: Step) -> None:
    """A run that another release began can only go on if this one would have begun it alike."""
    if code_tag(*FEATURE_CODE, versions=run.facts.code) != code_tag(*FEATURE_CODE):
        cause = "decoded or embedded photos differently"
    elif outdated := outdated_settings(run.facts.settings, run.config):
        cause = f"had other settings ({', '.join(outdated)})"
    else:
        return
    raise InputError(f"Run {run.facts.id} cannot {step.name}: the release that began it {cause}. Start a new run.")


def _departure(run: Run, step: Step) -> Exception:
    if not run.is_named:
        return Diverged()
    loss = f"Run {run.facts.id} has lost what its {step.name} step made"
    return InputError(f"{loss}, and making it again gives something else. Start a new run.")
