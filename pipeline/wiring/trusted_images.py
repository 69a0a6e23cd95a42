"""Connects a run to `gate.trusted_images`. Those photos are converted once like any others, and never split."""

from ...components.core.data.dataset import Buckets
from ...components.core.data.photo_index import Photo, read_index
from ...components.core.runtime.errors import InputError
from ...components.core.sources import list_source
from ...components.core.sources.entry import Entry
from ...components.core.store.keys import digest
from ..runs.run import Run

# The settings that choose among the main source's days and groups say nothing of this one.
WHOLE = {"window_days": None, "skip_days": (), "group_pattern": None, "group_column": None}


def listing_digest(run: Run) -> list[str]:
    """For the split's key. Empty without the setting."""
    return [digest(_entries(run, run.facts.known_classes))] if run.config.gate.trusted_images else []


def converted(run: Run, known_classes: list[str]) -> list[Photo]:
    if not run.config.gate.trusted_images:
        return []
    from ...components.convert import convert
    from ...components.convert.batch import Target

    config = run.config
    target = Target(run.store, Buckets.of(config.split, ["test"]), config.geometry.decoded_side)
    convert(_entries(run, known_classes), target, run.trusted_index, config.convert, config.beam)
    return read_index(run.trusted_index)


def _entries(run: Run, known_classes: list[str]) -> list[Entry]:
    config = run.config
    source, settings = str(config.gate.trusted_images), config.source.model_copy(update=WHOLE)
    try:
        listing = list_source(
            source, None, settings, f"{config.workdir}/unpacked", known_classes, [config.workdir], config.labels.rename
        )
    except InputError as error:
        raise InputError(f"gate.trusted_images: {error}") from None
    # Test photos are stored without loss.
    return [entry._replace(split="test") for entry in listing.entries]
