"""Whether a thorough run can keep the views that an earlier one chose, and so embed only its new photos."""

from contextlib import suppress
from typing import NamedTuple

from ...components.core.data.reports import Choice, TrainReport
from ...components.core.models.encoder import Description
from ...components.core.models.views import View
from ...components.core.runtime.errors import DamagedFile
from .facts import all_runs
from .outputs import whole_manifest
from .run import Run

# The share of today's labelled photos that the choice must have had.
LEAST_SHARED = 0.5


class Kept(NamedTuple):
    views: tuple[View, ...]
    choice: Choice


def kept_choice(run: Run, recipe: str) -> Kept | None:
    """That of the latest earlier run with the same settings, whether or not its model was published."""
    train = run.config.train
    # A training that is named by its recipe alone has made its own choice, and a repeat has to find it again.
    if train.effort == "standard" or not train.incremental or whole_manifest(run.output("train", recipe), TrainReport):
        return None
    for facts in reversed(all_runs(run.config.workdir)):
        is_alike = all(facts.settings.get(name) == run.facts.settings[name] for name in ("image", "model"))
        if is_alike and facts.order < run.facts.order and facts.has_finished("train"):
            kept = _choice_in(Run(run.config, facts).output("train"), run.weights_identity)
            if kept:
                marks = run.dataset.marks()
                return kept if len({*marks} & {*kept.choice.marks}) >= LEAST_SHARED * len(marks) else None
    return None


def _choice_in(trained: str, weights_identity: str) -> Kept | None:
    manifest = whole_manifest(trained, TrainReport)
    if manifest and manifest.report.choice:
        with suppress(DamagedFile, FileNotFoundError):
            encoder = Description.load(trained).encoder
            if encoder.weights_identity == weights_identity:
                return Kept(encoder.chosen, manifest.report.choice)
    return None
