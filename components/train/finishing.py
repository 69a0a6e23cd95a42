"""What every way of training ends with: a calibrated head for every class id, and a verdict on each photo."""

from typing import cast

import numpy as np

from ..core.data.predictions import UNJUDGED
from ..core.data.reports import Guess
from ..core.models.encoder import Encoder
from ..core.models.folds import Folds
from ..core.models.trained import NEVER, Head, TrainedModel, apply_head
from . import recipes
from .calibration import fit_temperature
from .job import Fitted, Job
from .probe import Labelled

SUSPECTS_SHOWN = 20


def calibrated(fitted: Fitted, job: Job) -> Head:
    """The head, with the temperature that fits the eval split folded in."""
    *hidden, (kernel, bias) = fitted.head
    held_out = fitted.held_out or Labelled(job.embedder.features(job.encoder, job.held_out), job.labels(job.held_out))
    logits = apply_head(fitted.head, held_out.features[:, : len(fitted.head[0][0])])
    temperature, _ = fit_temperature(logits, held_out.labels)
    return [*hidden, (kernel / temperature, bias / temperature)]


def stand_in_folds(job: Job, trained: Encoder, seen_by_backbone: frozenset[str]) -> Folds:
    """Other ways of training are too costly to cross-validate, so a kernel head judges the photos for them.

    It has no verdict on a photo that its backbone was trained on.
    """
    is_scratch = job.method.recipe == "scratch"
    folds = cast(Folds, recipes.kernel(job._replace(encoder=trained) if is_scratch else job).folds)
    is_seen = np.array([is_scratch or identity in seen_by_backbone for identity in folds.ids])
    folds.outcomes[is_seen] = UNJUDGED
    return folds._replace(is_of_the_model=False)


def with_every_class(model: TrainedModel, is_live: np.ndarray) -> TrainedModel:
    """With an output for every class id, also of classes that have no photos any more."""

    def widened(values: np.ndarray, absent: float = 0) -> np.ndarray:
        columns = np.full((*values.shape[:-1], len(is_live)), absent, np.float32)
        columns[..., is_live] = values
        return columns

    *hidden, (kernel, bias) = model.head
    radial = model.radial._replace(weights=widened(model.radial.weights)) if model.radial else None
    return model._replace(head=[*hidden, (widened(kernel), widened(bias, NEVER))], radial=radial)


def suspects(folds: Folds) -> list[Guess]:
    """The photos whose labels are likeliest to be wrong."""
    worst = np.argsort(-folds.outcomes["suspicion"], kind="stable")[:SUSPECTS_SHOWN]
    return [
        Guess(id=folds.ids[row], predicted=folds.classes[found["predicted"]], probability=float(found["probability"]))
        for row, found in zip(worst, folds.outcomes[worst], strict=True)
        if found["suspicion"] > 0.5 and found["probability"] > 0.5
    ]
