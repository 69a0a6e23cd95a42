"""The default head: kernel ridge regression, chosen and calibrated by leaving out each group of related photos.

That has a closed form, so every photo gets a prediction from a fit without it for about the cost of one fit.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ...core.data.reports import KernelStage
from ...core.models.embedding_store import Embedded, gathered
from ...core.models.radial import Radial, Sketcher
from ...core.models.trained import Head
from ..sampling import sample_of
from .discriminant import Discriminant, calibrate, log_shares, outcomes
from .ridge import Ridge, Sums
from .search import START, search, searched_rows
from .space import Sample, Space

# Beyond so many photos, time and memory grow only in proportion.
LANDMARKS = 3072


class Photos(NamedTuple):
    labels: np.ndarray
    read: Callable[[np.ndarray], Iterable[Embedded]]
    """The embeddings of some rows."""
    relate: Callable[[np.ndarray], np.ndarray]
    """Each photo's group, given each one's sketch."""
    own_width: int
    offsets: np.ndarray
    """How much of each class's log share the logits are to lose."""

    def each(self, rows: np.ndarray, reduce: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        return gathered(self.read(rows), len(rows), reduce)


class Fit(NamedTuple):
    """All that it takes to add photos later."""

    stage: KernelStage
    landmarks: np.ndarray
    """Rows of the photos."""
    sketcher: Sketcher
    sketches: np.ndarray
    sums: Sums
    discriminant: Discriminant
    outcomes: np.ndarray


Result = tuple[Head, Radial | None, Fit]


def fit_kernel(photos: Photos) -> Result:
    labels, rows, classes = photos.labels, np.arange(len(photos.labels)), len(photos.offsets)
    landmarks = sample_of(labels, LANDMARKS)
    sample = Sample(photos.each(landmarks), photos.own_width)
    sketcher = sample.sketched(START.last_layer)[0]
    sketches = photos.each(rows, sketcher.sketch)
    groups = photos.relate(sketches)
    searched = searched_rows(labels)
    shape, trials = search(sample, photos.each(searched), labels[searched], groups[searched])

    space = Space(sample, shape)
    features = photos.each(rows, space.features)
    sums = Sums.of(features, labels, classes)
    ridge = Ridge(sums, shape.penalty)
    scores = ridge.left_out(features, labels, groups)
    del features
    discriminant, found, _ = calibrate(scores, labels, groups, log_shares(labels, classes) - photos.offsets)
    stage = KernelStage(shape=shape, trials=trials, has_two_parts=sample.has_two_parts, whole_fit=len(labels))
    return _result(space, ridge, Fit(stage, landmarks, sketcher, sketches, sums, discriminant, found))


def add_photos(earlier: Fit, photos: Photos) -> Result:
    """`photos` are the earlier ones, and then more. The shape, the landmarks and the calibration stay."""
    labels, shape, added = photos.labels, earlier.stage.shape, np.arange(len(earlier.outcomes), len(photos.labels))
    space = Space(Sample(photos.each(earlier.landmarks), photos.own_width), shape)
    fit = earlier._replace(stage=earlier.stage.model_copy(update={"added": len(added)}))
    if not len(added):
        return _result(space, Ridge(fit.sums, shape.penalty), fit)

    sketches = np.concatenate([fit.sketches, photos.each(added, fit.sketcher.sketch)])
    groups = photos.relate(sketches)
    # The added photos' older relatives have to be left out along with them.
    touched = np.flatnonzero(np.isin(groups, groups[added]))
    features = photos.each(touched, space.features)
    sums = fit.sums.plus(features[-len(added) :], labels[added])
    ridge, found = Ridge(sums, shape.penalty), np.resize(fit.outcomes, len(labels))
    scores = ridge.left_out(features, labels[touched], groups[touched])
    found[touched] = outcomes(fit.discriminant.logits(scores), labels[touched])
    return _result(space, ridge, fit._replace(sketches=sketches, sums=sums, outcomes=found))


def _result(space: Space, ridge: Ridge, fit: Fit) -> Result:
    return *space.head(ridge.weights @ fit.discriminant.matrix, fit.discriminant.bias), fit
