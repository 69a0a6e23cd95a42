"""Turns ridge scores into calibrated logits, by linear discriminant analysis of scores that were left out.

Taking the highest score would lose a class that lies between others, as a middle grade does: its own score stays
low, and it shows in those of its neighbours.
"""

from typing import NamedTuple

import numpy as np

from ...core.data.by_class import class_means
from ...core.data.predictions import outcomes_of
from ...core.models.trained import log_softmax
from ..calibration import fit_temperature
from ..sampling import parts, sample_of

# A class's mean scores count for half when it has so many groups, or one for every two classes if that is more.
HALF_TRUSTED_GROUPS = 5
# Added to each score's variance, as a share of the average one.
SHRINKAGE = 0.3
FOLDS, MOST_PHOTOS = 5, 20_000


class Discriminant(NamedTuple):
    matrix: np.ndarray
    bias: np.ndarray

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return scores @ self.matrix + self.bias


class Calibrated(NamedTuple):
    discriminant: Discriminant
    outcomes: np.ndarray
    loss: float
    """With every class at its true share."""


def log_shares(labels: np.ndarray, classes: int) -> np.ndarray:
    return np.log(np.maximum(np.bincount(labels, minlength=classes), 0.5) / len(labels)).astype(np.float32)


def calibrate(scores: np.ndarray, labels: np.ndarray, groups: np.ndarray, priors: np.ndarray) -> Calibrated:
    """`priors` are the log shares that the classes are to be decided by.

    The outcomes and the temperatures come from discriminants that have not seen a photo's group either.
    """
    folds, logits = groups % FOLDS, np.empty_like(scores)
    for fold in np.unique(folds):
        is_held = folds == fold
        others = np.flatnonzero(~is_held if (~is_held).any() else is_held)
        logits[is_held] = _fit(scores, labels, groups, others).logits(scores[is_held])
    # The first temperature weighs the scores against the priors, and the second makes the probabilities truthful.
    first, loss = fit_temperature(logits, labels, log_shares(labels, scores.shape[1]))
    logits /= first
    logits += priors
    second, _ = fit_temperature(logits, labels)
    logits /= second
    matrix, bias = _fit(scores, labels, groups, np.arange(len(labels)))
    discriminant = Discriminant(matrix / first / second, (bias / first + priors) / second)
    return Calibrated(discriminant, outcomes(logits, labels), loss)


def outcomes(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.concatenate([outcomes_of(log_softmax(logits[part]), labels[part]) for part in parts(labels)])


def _fit(scores: np.ndarray, labels: np.ndarray, groups: np.ndarray, rows: np.ndarray) -> Discriminant:
    """Its logits are log likelihoods, without any priors."""
    rows = rows[sample_of(labels[rows], MOST_PHOTOS)]
    scores, labels, classes = scores[rows], labels[rows], scores.shape[1]
    overall = scores.mean(0)
    independent = np.bincount(np.unique(groups[rows] * classes + labels) % classes, minlength=classes)

    observed = class_means(scores, labels, classes)
    deviations = scores - observed[labels]
    covariance = deviations.T @ deviations / len(labels)
    # With few photos for each pair of classes, the covariance is mostly noise.
    shrinkage = SHRINKAGE + classes / independent.sum()
    covariance[np.diag_indices(classes)] += shrinkage * covariance.diagonal().mean() + 1e-6

    # A class with few groups is mostly taken to have the means at which its own score alone would decide.
    lift = max((scores[np.arange(len(labels)), labels] - overall[labels]).mean(), 0)
    plain = covariance * (lift / covariance.diagonal()[labels].mean())
    trust = (independent / (independent + max(HALF_TRUSTED_GROUPS, classes / 2)))[:, None]
    means = (trust * (observed - overall) + (1 - trust) * plain).astype(np.float32)
    matrix = np.linalg.solve(covariance, means.T)
    return Discriminant(matrix, -((overall + means / 2) * matrix.T).sum(1))
