"""Connects a run to its source: listing it, and converting what was listed."""

from contextlib import suppress
from datetime import date
from functools import partial

from ...components.core.data.dataset import Buckets
from ...components.core.data.photo_index import Photo, has_vanished_files, read_index
from ...components.core.data.reports import ConvertReport
from ...components.core.runtime.errors import DamagedFile, InputError
from ...components.core.runtime.progress import count
from ...components.core.sources import Listing, list_source
from ...components.core.sources.entry import Entry
from ...components.core.store import formats
from ...components.core.store.keys import digest, result_key
from ..config import DEMO_SOURCE, Config
from ..runs.facts import all_runs
from ..runs.outputs import whole_manifest
from ..runs.run import Run, serving_of


def list_photos(config: Config, day: date | None, known_classes: list[str]) -> Listing:
    source = config.images or ""
    if source == DEMO_SOURCE:
        from ..demo import write_demo_photos

        source = write_demo_photos(f"{config.workdir}/demo-photos")
    excluded = [*filter(None, (config.workdir, serving_of(config).location, config.gate.trusted_images))]
    packs = f"{config.workdir}/unpacked"
    return list_source(source, day, config.source, packs, known_classes, excluded, config.labels.rename)


def key(run: Run) -> str:
    found = result_key(("decode", "index"), run.facts.listing, run.config.convert, run.config.geometry.decoded_side)
    # An index that lacks files which were listed is true of its own run only. The next run looks for them again.
    while _lacks_listed_files(run.output("convert", found)):
        found = digest(found, "again")
    return found


def _lacks_listed_files(output: str) -> bool:
    manifest = whole_manifest(output, ConvertReport)
    return bool(manifest and manifest.report.images["rejected"]) and has_vanished_files(output)


def make(run: Run, output: str) -> ConvertReport:
    from ...components.convert import convert
    from ...components.convert.batch import Target

    config, entries = run.config, run.listing.entries if run.listing else _listed_again(run)
    buckets = Buckets.of(config.split, (entry.split for entry in entries))
    target = Target(run.store, buckets, config.geometry.decoded_side)
    return convert(entries, target, output, config.convert, config.beam, partial(_last_index, run))


def check_records(run: Run, output: str) -> None:
    """Raises `DamagedFile` if a photo of the index has lost its record."""
    (ids,) = formats.read_columns(f"{output}/index.parquet", ["id"])
    if lost := set(ids) - run.store.ids() - {""}:
        raise DamagedFile(run.store.location, f"it lacks the records of {count(len(lost), 'photo')}")


def _listed_again(run: Run) -> list[Entry]:
    """A recorded run's listing, without whatever has arrived since."""
    facts, day = run.facts, run.facts.day or run.facts.data_day
    entries = list_photos(run.config, date.fromisoformat(day) if day else None, facts.known_classes).entries
    indexes = (_index_of(run, step) for step in ("convert", "split") if step in facts.steps)
    if photos := next(filter(None, indexes), None):
        sources = {photo.source for photo in photos}
        entries = [entry for entry in entries if entry.source in sources]
    if digest(entries) != facts.listing:
        loss = f"Run {facts.id} has lost converted photos, and {run.config.images} no longer holds what it listed"
        raise InputError(f"{loss}. Start a new run.")
    return entries


def _last_index(run: Run) -> list[Photo]:
    for facts in reversed(all_runs(run.config.workdir)):
        is_earlier = facts.order <= run.facts.order and facts.settings.get("images") == run.config.images
        if is_earlier and "convert" in facts.steps and (photos := _index_of(Run(run.config, facts), "convert")):
            return photos
    return []


def _index_of(run: Run, step: str) -> list[Photo]:
    with suppress(FileNotFoundError, DamagedFile):
        return read_index(run.output(step))
    return []
