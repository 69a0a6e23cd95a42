"""Chooses the penalty, the read-out and the curve, one after another, by cross-validated loss."""

import functools

import numpy as np

from ...core.data.reports import Shape, Trial
from ...core.models.radial import nearness
from ..sampling import sample_of
from .discriminant import calibrate, log_shares
from .ridge import Ridge, Sums, factor_of
from .space import Sample, with_constant

# Each trial's time grows with the cube of its photos.
PHOTOS, CLASSES = 1536, 64
START = Shape(last_layer=0.3, curve=0.25, penalty=0.1)
# Changes to the best shape so far. Each row is followed for as long as it gains.
READ_OUTS = (
    # The last layer suits everyday photos, and needs more of a curve since it has few features.
    [{"last_layer": 1.0, "curve": 2.0}],
    [{"last_layer": 0.05}],
)
PENALTIES = tuple([{"penalty": value} for value in path] for path in ((0.3, 1.0, 3.0, 10.0), (0.03, 0.01, 0.003)))
CURVES = ([{"curve": 2.0}], [{"curve": 0.0}])
# A gain in the summed loss below this is chance. Following it would flatter a small set's figures.
CLEAR_GAIN = 2.0


def searched_rows(labels: np.ndarray) -> np.ndarray:
    """A sample of the largest classes. With a photo or two of each of very many, leaving one out would tell nothing."""
    largest = np.argsort(-np.bincount(labels), kind="stable")[:CLASSES]
    rows = np.flatnonzero(np.isin(labels, largest))
    return rows[sample_of(labels[rows], PHOTOS)]


def search(sample: Sample, embeddings: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> tuple[Shape, list[Trial]]:
    labels = np.unique(labels, return_inverse=True)[1]
    classes, parts = int(labels.max()) + 1, np.hsplit(sample.standardize(embeddings), [sample.own_width])
    own, others = (part @ part.T for part in parts)

    @functools.lru_cache(2)
    def fitted_on(last_layer: float, curve: float) -> tuple[np.ndarray, Sums]:
        weights, sketches = sample.weights(last_layer) ** 2, sample.sketched(last_layer)[0].sketch(embeddings)
        likeness = weights[0] * own + weights[-1] * others + curve * nearness(sketches, sketches)
        features = with_constant(factor_of(likeness, 1e-4))
        return features, Sums.of(features, labels, classes)

    def trial(shape: Shape) -> Trial:
        features, sums = fitted_on(shape.last_layer, shape.curve)
        scores = Ridge(sums, shape.penalty).left_out(features, labels, groups)
        _, outcomes, loss = calibrate(scores, labels, groups, log_shares(labels, classes))
        return Trial(shape=shape, loss=loss, accuracy=float((outcomes["predicted"] == labels).mean()))

    best = trial(START)
    trials, least_gain = [best], CLEAR_GAIN / len(np.unique(groups))
    for paths in (PENALTIES, READ_OUTS if sample.has_two_parts else (), CURVES):
        before = best
        for path in paths:
            for shape in (before.shape.model_copy(update=change) for change in path):
                if shape != before.shape:
                    trials.append(trial(shape))
                    if trials[-1].loss > best.loss - least_gain:
                        break
                    best = trials[-1]
            if best is not before:
                break
    return best.shape, trials
