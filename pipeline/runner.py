"""Runs the chain: each step once per set of inputs, whichever run asks first."""

import errno
import os
import tempfile
import time
from datetime import date
from typing import Any

from ..components import cluster, formats, storage
from ..components.digests import digest
from ..components.errors import InputError, PhotomillError
from ..components.locks import lock
from ..components.models.weights import fetch_weights
from ..components.progress import log
from ..components.publish.versions import now
from ..components.served import description
from ..components.sources import list_source
from ..components.sources.partitions import is_dated
from . import training
from .config import DEMO_SOURCE, Config
from .results import result_of, write_run_files
from .runs import Run, RunRecord, load_record, safe_run_id, serving_of
from .step_names import STEP_NAMES
from .steps import STEPS


def run(
    config: Config, day: date | None = None, until: str = "publish", run_id: str | None = None, resume: bool = False
) -> dict[str, Any]:
    """Run every step up to and including `until`, and return what `--json` prints.

    With `resume`, a recorded run called `run_id` goes on from the photos that it listed, as Airflow's tasks do.
    """
    if until not in STEP_NAMES:
        raise InputError(f"There is no step {until!r}. The steps are {', '.join(STEP_NAMES)}.")
    if config.launch.remote_steps:
        from .launching import run_on_engine

        return run_on_engine(config, day, until, run_id, resume, run)
    _check_source(config, day)
    recorded = load_record(config.workdir, run_id) if run_id and resume else None
    if recorded and training.LAUNCH in os.environ:
        training.be_member(Run(config, recorded))
        return {}
    place = cluster.find_place(config.train)
    is_follower = bool(place and place.rank)
    steps = STEP_NAMES[: STEP_NAMES.index(until) + 1]

    # Shared with other runs, and exclusive of `photomill clean`.
    with lock(f"{config.workdir}/locks/workdir", shared=True):
        start = time.perf_counter()
        is_resumed = bool(recorded and _is_same_request(recorded, config, day))
        current = Run(config, recorded) if recorded and is_resumed else _begin(config, day, run_id, until)
        current.will_train = "train" in steps or (is_resumed and cluster.CONTAINED not in os.environ)
        if "train" in steps and not is_resumed:
            _fetch_weights_early(current)
        if is_follower:
            # A record of its own, so that only the chief writes the run's.
            current.record.id = safe_run_id(f"{current.record.id}-rank-{place and place.rank}")
        for step in steps:
            if is_follower and step == "train":
                return _follow(current)
            # An earlier step's key is taken from the record. Working it out again would need its code and weights.
            if not (is_resumed and step != until and _has_finished(current, step)):
                _advance(current, step, start)
            start = time.perf_counter()
        current.record.result = result_of(current)
        write_run_files(current)
        current.save()
    return current.record.result


def _is_same_request(recorded: RunRecord, config: Config, day: date | None) -> bool:
    is_same_day = not (day and recorded.data_day) or recorded.day == str(day)
    return is_same_day and recorded.settings == config.model_dump(mode="json")


def _check_source(config: Config, day: date | None) -> None:
    if not config.images:
        raise InputError("No source of photos was given. Use --images, or `images` in the config file.")
    if config.images == DEMO_SOURCE or is_dated(config.images):
        return
    if day and day < date.today():
        raise InputError(
            f"{config.images} has no {{date}} in it, so it cannot be rewound to {day}. Run without a date."
        )
    # Before the work directory is made, so that a mistyped path leaves nothing behind.
    if not storage.exists(config.images):
        raise InputError(f"{config.images} does not exist.")


def _begin(config: Config, day: date | None, run_id: str | None, until: str) -> Run:
    source, serving, listed_at = config.images or "", serving_of(config), now()
    if source == DEMO_SOURCE:
        from .demo import write_demo_photos

        source = write_demo_photos(f"{config.workdir}/demo-photos")
    served = serving.served()
    known = description(serving.folder(served.number))["classes"] if served else []
    listing = list_source(
        source, day, config.source, f"{config.workdir}/unpacked", known, (config.workdir, serving.location)
    )
    listing_digest, data_day = digest(listing.entries), listing.entries[-1].day
    asked = day.isoformat() if day and data_day else ""
    notices = list(listing.notices)
    if asked > data_day:
        notices.append(f"There are no photos for {asked}. The newest are from {data_day}.")
    # A repeat is the same run. One that stops early is not, or it would cut the whole run's record short.
    name = f"{asked or data_day or 'all'}-{digest(listing_digest, config, until)[:8]}"
    record = RunRecord(
        id=safe_run_id(run_id or name),
        settings=config.model_dump(mode="json"),
        day=asked,
        data_day=data_day,
        listed_at=listed_at,
        listing=listing_digest,
        known_classes=known,
        served_number=served.number if served else None,
        notices=notices,
    )
    return Run(config, record, listing)


def _fetch_weights_early(current: Run) -> None:
    """Unreachable weights should not be found out only after a long conversion."""
    config, convert_key = current.config, STEPS["convert"].key
    if (
        config.train.mode != "scratch"
        and convert_key
        and not _is_finished(current.output("convert", convert_key(current)))
    ):
        fetch_weights(config.model.backbone, config.model.weights)


def _is_finished(output: str) -> bool:
    return storage.exists(f"{output}/manifest.json")


def _has_finished(current: Run, step: str) -> bool:
    return step in current.record.steps and _is_finished(current.output(step))


def _advance(current: Run, step: str, start: float) -> None:
    key_of, execute, describe = STEPS[step]
    if key_of is None:
        verdict = execute(current, current.folder)._asdict()
        formats.write_document(f"{current.folder}/verdict.json", verdict)
        key, is_reused = "", False
    else:
        key = key_of(current)
        is_reused = _is_finished(current.output(step, key)) or not _execute(current, step, key)
    # What came after this step in an earlier attempt no longer counts.
    steps = {
        name: entry for name, entry in current.record.steps.items() if STEP_NAMES.index(name) < STEP_NAMES.index(step)
    }
    seconds = round(time.perf_counter() - start, 2)
    current.record.steps = steps | {step: {"key": key, "seconds": seconds, "reused": is_reused}}
    if not is_reused:
        current.save()
    note = "unchanged" if is_reused else describe(current.report(step))
    log.info(f"{step:<10}{seconds:>7.1f} s  {note}")


def _execute(current: Run, step: str, key: str) -> bool:
    """False if another run made the output while this one waited."""
    output = current.output(step, key)
    with lock(f"{current.config.workdir}/locks/{step}-{key}"):
        if _is_finished(output):
            return False
        if step == "train":
            # Its checkpoints stay. The record tells its workers, and `clean`, what this run is working on.
            current.record.steps["train"] = {"key": key, "seconds": 0, "reused": False}
            current.save()
        else:
            storage.remove(output)
        try:
            report = STEPS[step].execute(current, output)
        except Exception as error:
            # TensorFlow and Beam report a full disk in types and words of their own.
            if isinstance(error, PhotomillError) or os.strerror(errno.ENOSPC) not in str(error):
                raise
            raise PhotomillError(f"Cannot write in {tempfile.gettempdir()}: {os.strerror(errno.ENOSPC)}") from error
        fields = report if isinstance(report, dict) else report._asdict()
        formats.write_document(f"{output}/manifest.json", {"step": step, "inputs": key, "report": fields})
    return True


def _follow(current: Run) -> dict[str, Any]:
    """A rank other than the chief, under mpirun or the like, only trains."""
    output = current.output("train", training.key(current))
    if not _is_finished(output):
        current.save()
        training.execute(current, output)
    storage.remove(current.folder)
    return {}
