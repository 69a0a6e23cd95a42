"""Finds the run that a call is about: a new one, a repeat, or a named one that goes on."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from ...components.core.runtime.days import now
from ...components.core.runtime.errors import DamagedFile, InputError, PhotomillError
from ...components.core.runtime.progress import log
from ...components.core.serving.saved_model import description
from ...components.core.serving.versions import Version
from ...components.core.sources.partitions import is_dated
from ...components.core.sources.renaming import Renaming, classes_by_id
from ...components.core.store import locations, storage
from ...components.core.store.keys import CODE_VERSIONS, digest, result_key
from ...components.core.store.locks import lock
from ..config import DEMO_SOURCE, Config
from ..wiring.converting import list_photos
from . import caches
from .facts import RunFacts, load_facts, readable_facts, run_folder, safe_run_id
from .lineage import why_not_from_served
from .recorded_settings import going_on
from .run import Run, serving_of


class Request(NamedTuple):
    config: Config
    day: date | None
    until: str
    run_id: str | None = None
    resume: bool = False
    is_recorded: bool = False

    @classmethod
    def checked(cls, config: Config, day: date | None, until: str, name: str | None, resume: bool) -> "Request":
        """Before the work directory is made, so that a mistyped path leaves nothing behind."""
        run_id = safe_run_id(name) if name else None
        is_recorded = bool(run_id and load_facts(config.workdir, run_id))
        if not is_recorded:
            _check_source(config, day, run_id)
        return cls(config, day, until, run_id, resume, is_recorded)


@contextmanager
def begun(request: Request, has_sibling: bool = False) -> Iterator[Run]:
    """The run, with sound caches. Two calls about one run take turns, unless their steps can run side by side."""
    workdir = request.config.workdir
    # The work directory's lock is shared with other runs, and exclusive of `photomill clean`.
    with lock(f"{workdir}/locks/workdir", shared=True):
        generation, notices = caches.check(workdir)
        for notice in notices:
            log.warning(f"  {notice}")
        unnamed = None if request.run_id else new_run(request)
        is_shared = has_sibling and request.is_recorded
        with lock(f"{workdir}/locks/run-{unnamed.facts.id if unnamed else request.run_id}", is_shared):
            run = _new_or_repeated(unnamed) if unnamed else _named(request)
            run.is_shared, run.generation, run.notices = is_shared, generation, notices + run.notices
            try:
                yield run
            finally:
                with suppress(PhotomillError):
                    caches.check(workdir, trusts_new=True)


def _named(request: Request) -> Run:
    """A recorded run keeps to its facts. The request may change only its gate, and where its work is done."""
    facts = load_facts(request.config.workdir, str(request.run_id))
    if facts is None:
        return new_run(request)
    day = facts.day or facts.data_day
    if request.day and facts.data_day and str(request.day) != day:
        raise InputError(f"Run {facts.id} is for the date {day}, not {request.day}. Choose another --run-id.")
    run = Run(going_on(facts.id, Run(request.config, facts).judged_settings(), request.config), facts, is_named=True)
    if not request.resume:
        run.tell(f"Run {facts.id} exists, and keeps to the photos that it listed at {facts.listed_at[:19]} UTC.")
    return run


def new_run(request: Request) -> Run:
    """List the source. Without a `run_id`, the run is named after what was asked and what was found."""
    config, day, run_id = request.config, request.day, request.run_id
    serving, listed_at = serving_of(config), now()
    serving.tidy()
    served = serving.served()
    known = _known_classes(config, served) if served else []
    listing = list_photos(config, day, known)
    listing_digest, data_day = digest(listing.entries), listing.last_day
    asked = day.isoformat() if day and data_day else ""
    notices = list(listing.notices)
    if asked > data_day:
        notices.append(f"There are no photos for {asked}. The newest are from {data_day}.")
    key = result_key(tuple(CODE_VERSIONS), listing_digest, config, request.until)
    facts = RunFacts(
        id=run_id or f"{asked or data_day or 'all'}-{key[:8]}",
        settings=config.model_dump(mode="json"),
        day=asked,
        data_day=data_day,
        listed_at=listed_at,
        listing=listing_digest,
        known_classes=known,
        served_number=served.number if served else None,
        notices=notices,
        first_day=listing.first_day,
        code=dict(CODE_VERSIONS),
    )
    run = Run(config, facts, listing, is_named=run_id is not None)
    if notice := why_not_from_served(run):
        notices.append(notice)
    return run


def _known_classes(config: Config, served: Version) -> list[str]:
    classes = description(serving_of(config).folder(served.number)).classes
    renaming = Renaming(config.labels.rename, config.source.case_sensitive_labels)
    return classes_by_id(classes, renaming.since(served.renames or {}, classes))


def _new_or_repeated(run: Run) -> Run:
    """An unnamed run gets a name that no run has, unless the last run of the same request is still the answer."""
    workdir, name, last = run.config.workdir, run.facts.id, None
    for number in itertools.count(2):
        if not storage.exists(f"{run_folder(workdir, name)}/run.json"):
            break
        last, name = name, f"{run.facts.id}-{number}"
    run.facts = replace(run.facts, id=name)
    earlier = readable_facts(workdir, last) if last else None
    if earlier and _still_stands(Run(run.config, earlier)):
        run.facts, run.afresh = earlier, run.facts
    return run


def _still_stands(earlier: Run) -> bool:
    """Whether what is served is as that run left it, so that its verdict is still the answer."""
    facts, served = earlier.facts, earlier.serving.served()
    if served and not earlier.serving.is_whole(served):
        return False
    if served and (served.run, served.action) == (facts.id, "published"):
        return True
    number = served.number if served else None
    try:
        verdict = earlier.verdict()
    except (FileNotFoundError, DamagedFile):
        return False
    if verdict is None:
        return number == facts.served_number
    return verdict.outcome != "published" and verdict.version == number


def _check_source(config: Config, day: date | None, run_id: str | None) -> None:
    if not config.images:
        unknown = f"{config.workdir} has no run {run_id}. " if run_id else ""
        raise InputError(f"{unknown}No source of photos was given. Use --images, or `images` in the config file.")
    if (trusted := config.gate.trusted_images) and not (is_dated(trusted) or storage.exists(trusted)):
        raise InputError(f"gate.trusted_images: {trusted} does not exist.")
    if config.images == DEMO_SOURCE or is_dated(config.images):
        return
    if day and day < date.today():
        advice = "Run without a date."
        raise InputError(f"{config.images} has no {{date}} in it, so it cannot be rewound to {day}. {advice}")
    if not storage.exists(config.images):
        raise InputError(f"{config.images} does not exist.")
    if locations.real(config.images) == locations.real(config.workdir):
        raise InputError("workdir must not be the source folder itself.")
