"""Takes a run through one step: finds the output, or makes it, and holds the run to what it has recorded."""

import errno
import os
import tempfile
import time
from collections.abc import Callable
from typing import Any

from ..components.core.models.encoder import FEATURE_CODE
from ..components.core.runtime.errors import DamagedFile, InputError, PhotomillError
from ..components.core.runtime.progress import log
from ..components.core.store import storage
from ..components.core.store.code_versions import code_tag
from ..components.core.store.locks import confirm_locks, lock
from .runs import caches, outputs
from .runs.recorded_settings import outdated_settings
from .runs.run import Run
from .steps import STEPS
from .wiring import publishing


class Diverged(Exception):
    """Repeating a run would give something else, so it has to be a new run."""


def advance(run: Run, step: str, call_ranks: Callable[[str], None], start: float) -> None:
    """Add `step` to `run.passed`, and to the record if it is not there yet."""
    recorded = run.record.steps[step] if run.record.has_finished(step) else None
    if step == "publish":
        publishing.judge(run)
        entry: dict[str, Any] = {"key": "", "reused": False}
    else:
        key, manifest, is_reused = _output(run, step, recorded, call_ranks)
        run.manifests[run.output(step, key)] = manifest
        entry = {"key": key, "reused": is_reused} | ({"content": manifest["content"]} if "content" in manifest else {})
    entry["seconds"] = max(round(time.perf_counter() - start, 2), 0.01)
    # After a repair the steps are met again, and what this call made must not pass for reused.
    if not (entry["reused"] and run.passed.get(step, {}).get("key") == entry["key"]):
        run.passed[step] = entry
    # The records of releases up to 0.2.0 note no content, and their named runs have to be taken on trust.
    if recorded and recorded.get("content") != entry.get("content") and ("content" in recorded or not run.is_named):
        raise _departure(run, step)
    if not recorded or recorded["key"] != entry["key"]:
        run.record.steps[step] = run.passed[step]
        # A version names its run, so the record is there before the model is published.
        if not run.passed[step]["reused"] or step == "export":
            run.save()
    describe = STEPS[step].describe if step in STEPS else publishing.describe
    note = "unchanged" if entry["reused"] else describe(run.report(step))
    log.info(f"{step:<10}{entry['seconds']:>7.1f} s  {note}")


def _output(
    run: Run, step: str, recorded: dict[str, Any] | None, call_ranks: Callable[[str], None]
) -> tuple[str, dict[str, Any], bool]:
    """The key, the manifest, and whether it was there already."""
    # The graph follows this release until it is exported. Any other key would need its code and weights again.
    keeps_key = run.is_named and (step != "transform" or "export" in run.record.steps)
    if recorded and keeps_key and (manifest := _whole(run, step, recorded["key"])):
        return recorded["key"], manifest, True
    if run.is_named:
        _check_that_it_can_go_on(run, step)
    key = STEPS[step].key(run)
    if recorded and key != recorded["key"] and (step in outputs.DEFINING or not run.is_named):
        raise _departure(run, step)
    if manifest := _whole(run, step, key):
        return key, manifest, True
    with lock(f"{run.config.workdir}/locks/{step}-{key}"):
        # Another run may have made it while this one waited.
        if manifest := _whole(run, step, key):
            return key, manifest, True
        return key, _make(run, step, key, call_ranks), False


def _whole(run: Run, step: str, key: str) -> dict[str, Any] | None:
    """The manifest of a finished output that is sound. A damaged one is named, and no longer counts as finished."""
    output, check = run.output(step, key), STEPS[step].check
    try:
        manifest = outputs.checked_manifest(output, step)
        if manifest and check and manifest.get("generation") != run.generation:
            check(run, output)
            manifest["generation"] = run.generation
            outputs.write_manifest(output, manifest)
        return manifest
    except DamagedFile as damage:
        run.tell(caches.damage_notice(damage))
        storage.remove(f"{output}/{outputs.MANIFEST}")
        return None


def _make(run: Run, step: str, key: str, call_ranks: Callable[[str], None]) -> dict[str, Any]:
    output = run.output(step, key)
    confirm_locks()
    if step == "train":
        # Its checkpoints stay. The record tells its workers, and `clean`, what this run is working on.
        if not run.record.has_finished(step):
            run.record.steps[step] = {"key": key, "seconds": 0, "reused": False}
        run.save()
        call_ranks(run.record.id)
    elif step != "convert":  # Its old index tells a recorded run which photos were its own.
        storage.remove(output)
    try:
        report = STEPS[step].execute(run, output)
    except Exception as error:
        # TensorFlow and Beam report a full disk in types and words of their own.
        if isinstance(error, PhotomillError) or os.strerror(errno.ENOSPC) not in str(error):
            raise
        raise PhotomillError(f"Cannot write in {tempfile.gettempdir()}: {os.strerror(errno.ENOSPC)}") from error
    return outputs.finish(output, step, report if isinstance(report, dict) else report._asdict(), run.generation)


def _check_that_it_can_go_on(run: Run, step: str) -> None:
    """A run that another release began can only go on if this one would have begun it alike."""
    record = run.record
    if code_tag(*FEATURE_CODE, versions=record.code) != code_tag(*FEATURE_CODE):
        cause = "decoded or embedded photos differently"
    elif outdated := outdated_settings(record.settings, run.config):
        cause = f"had other settings ({', '.join(outdated)})"
    else:
        return
    raise InputError(f"Run {record.id} cannot {step}: the release that began it {cause}. Start a new run.")


def _departure(run: Run, step: str) -> Exception:
    if not run.is_named:
        return Diverged()
    lost = {"convert": "list of photos", "split": "split", "train": "model"}[step]
    return InputError(f"Run {run.record.id} has lost its {lost}, and making it again gives another. Start a new run.")
