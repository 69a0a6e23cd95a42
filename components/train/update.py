"""Brings an earlier kernel head up to date with added photos, without fitting on the others again."""

from typing import NamedTuple, cast

from ..core.data.dataset import Example, labels_by_id
from ..core.data.reports import KernelStage
from ..core.models.folds import Folds
from ..core.store import formats
from .job import Earlier, Job
from .kernel import Fit
from .kernel.discriminant import Discriminant
from .kernel.ridge import Sums

FILE = "sums.npz"
# Below this many photos, fitting on all of them takes only some seconds.
LEAST_PHOTOS = 10_000
# An update keeps the head's shape and calibration, so a whole fit is due when the photos have grown by this share.
MOST_GROWTH = 0.1


class Update(NamedTuple):
    examples: list[Example]
    """Those of the earlier fit, in its order, and then the added ones."""
    fit: Fit


def keep_for_updates(fit: Fit, output: str) -> None:
    if fit.stage.whole_fit >= LEAST_PHOTOS:
        arrays = {"landmarks": fit.landmarks} | fit.sums._asdict() | fit.discriminant._asdict()
        formats.write_arrays(f"{output}/{FILE}", arrays)


def is_worth_updating(earlier: Earlier, photos: int) -> bool:
    """False if a whole fit on so many photos is cheap, or is due."""
    stage = earlier.report.stages.get("head")
    return isinstance(stage, KernelStage) and stage.whole_fit >= max(LEAST_PHOTOS, photos / (1 + MOST_GROWTH))


def plan_update(earlier: Earlier, job: Job) -> Update | None:
    """None if a whole fit is needed: nothing else unlearns a photo or learns a class."""
    folds, ours = Folds.load(earlier.trained), job.train + job.held_out
    theirs = labels_by_id(earlier.dataset.examples("train") + earlier.dataset.examples("eval"))
    is_alike = folds and (folds.encoder.key, folds.classes) == (job.encoder.key, job.classes)
    if not (folds and is_alike and theirs.items() <= labels_by_id(ours).items()):
        return None
    by_id, arrays = {example.id: example for example in ours}, formats.read_arrays(f"{earlier.trained}/{FILE}")
    fit = Fit(
        stage=cast(KernelStage, earlier.report.stages["head"]),
        landmarks=arrays["landmarks"],
        sketcher=folds.sketcher,
        sketches=folds.sketches,
        sums=Sums(arrays["products"], arrays["by_class"]),
        discriminant=Discriminant(arrays["matrix"], arrays["bias"]),
        outcomes=folds.outcomes,
    )
    return Update([by_id[identity] for identity in (*folds.ids, *sorted(by_id.keys() - theirs.keys()))], fit)
