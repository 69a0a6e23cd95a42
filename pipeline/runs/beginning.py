"""Finds the run that a call is about: a new one, a repeat, or a named one that goes on."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date

from ...components.core.runtime.days import now
from ...components.core.runtime.errors import DamagedFile, InputError
from ...components.core.serving.saved_model import description
from ...components.core.sources.partitions import is_dated
from ...components.core.store import storage
from ...components.core.store.code_versions import CODE_VERSIONS
from ...components.core.store.digests import digest, result_key
from ...components.core.store.locks import lock
from ..config import DEMO_SOURCE, Config
from ..wiring.converting import list_photos
from .lineage import why_not_from_served
from .recorded_settings import going_on
from .run import Run, RunRecord, load_record, readable_record, run_folder, serving_of


def check_source(config: Config, day: date | None, run_id: str | None) -> None:
    """Before the work directory is made, so that a mistyped path leaves nothing behind."""
    if not config.images:
        unknown = f"{config.workdir} has no run {run_id}. " if run_id else ""
        raise InputError(f"{unknown}No source of photos was given. Use --images, or `images` in the config file.")
    if config.images == DEMO_SOURCE or is_dated(config.images):
        return
    if day and day < date.today():
        raise InputError(
            f"{config.images} has no {{date}} in it, so it cannot be rewound to {day}. Run without a date."
        )
    if not storage.exists(config.images):
        raise InputError(f"{config.images} does not exist.")
    if storage.real(config.images) == storage.real(config.workdir):
        raise InputError("workdir must not be the source folder itself.")


@contextmanager
def run_in_turn(
    config: Config, day: date | None, run_id: str | None, until: str, resume: bool
) -> Iterator[tuple[Run, RunRecord | None]]:
    """The run and, if it has no name, a fresh record for it. Two calls about one run take turns."""
    if run_id is None:
        run = new_run(config, day, None, until)
        with lock(f"{config.workdir}/locks/run-{run.record.id}"):
            fresh, repeated = _with_free_name(run)
            run.record = repeated or fresh
            yield run, fresh
        return
    with lock(f"{config.workdir}/locks/run-{run_id}"):
        record = load_record(config.workdir, run_id)
        run = recorded_run(record, config, day) if record else new_run(config, day, run_id, until)
        if record and not resume:
            run.tell(f"Run {run_id} exists, and keeps to the photos that it listed at {record.listed_at[:19]} UTC.")
        yield run, None


def recorded_run(record: RunRecord, asked: Config, day: date | None) -> Run:
    """A named run as its record has it. What was `asked` may change only its gate, and where its work is done."""
    if day and record.data_day and str(day) != (record.day or record.data_day):
        raise InputError(
            f"Run {record.id} is for the date {record.day or record.data_day}, not {day}. Choose another --run-id."
        )
    return Run(going_on(record.id, Run(asked, record).judged_settings(), asked), record, is_named=True)


def new_run(config: Config, day: date | None, run_id: str | None, until: str) -> Run:
    """List the source. Without a `run_id`, the run is named after what was asked and what was found."""
    serving, listed_at = serving_of(config), now()
    serving.tidy()
    served = serving.served()
    known = description(serving.folder(served.number))["classes"] if served else []
    listing = list_photos(config, day, known)
    listing_digest, data_day = digest(listing.entries), listing.entries[-1].day
    asked = day.isoformat() if day and data_day else ""
    notices = list(listing.notices)
    if asked > data_day:
        notices.append(f"There are no photos for {asked}. The newest are from {data_day}.")
    request = result_key(tuple(CODE_VERSIONS), listing_digest, config, until)
    record = RunRecord(
        id=run_id or f"{asked or data_day or 'all'}-{request[:8]}",
        settings=config.model_dump(mode="json"),
        day=asked,
        data_day=data_day,
        listed_at=listed_at,
        listing=listing_digest,
        known_classes=known,
        served_number=served.number if served else None,
        notices=notices,
        code=dict(CODE_VERSIONS),
    )
    run = Run(config, record, listing, is_named=run_id is not None)
    if notice := why_not_from_served(run):
        notices.append(notice)
    return run


def _with_free_name(run: Run) -> tuple[RunRecord, RunRecord | None]:
    """An unnamed run's record under a name that no run has, and the last run of the same request if this repeats it."""
    workdir, name, last = run.config.workdir, run.record.id, None
    for number in itertools.count(2):
        if not storage.exists(f"{run_folder(workdir, name)}/run.json"):
            break
        last, name = name, f"{run.record.id}-{number}"
    earlier = readable_record(workdir, last) if last else None
    return replace(run.record, id=name), earlier if earlier and _still_stands(Run(run.config, earlier)) else None


def _still_stands(earlier: Run) -> bool:
    """Whether what is served is as that run left it, so that its verdict is still the answer."""
    record, served = earlier.record, earlier.serving.served()
    if served and not earlier.serving.is_whole(served):
        return False
    if served and (served.run, served.action) == (record.id, "published"):
        return True
    number = served.number if served else None
    if not record.has_finished("publish"):
        return number == record.served_number
    try:
        verdict = earlier.report("publish")
    except (FileNotFoundError, DamagedFile):
        return False
    return verdict["outcome"] != "published" and verdict["version"] == number
