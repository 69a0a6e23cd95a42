"""Finds the photos whose labels are likeliest to be wrong."""

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from ..models.trained import log_softmax
from .calibration import fit_temperature
from .spread import Spread, parts

SHOWN = 20


def suspect_labels(
    features: np.ndarray, labels: np.ndarray, fitted: int, spread: Spread, classes: int
) -> list[tuple[int, int, float]]:
    """(row, likelier class, its probability), worst first. `spread` is that of the first `fitted` rows.

    The head has fitted its own wrong labels, so it cannot tell. Ridge regression gives, in closed form, what a
    model that had seen every training photo but this one would say.
    """
    shares = (np.bincount(labels[:fitted], minlength=classes) / fitted).astype(np.float32)
    factor = spread.factor(spread.variance * len(spread.mean) / fitted / 4)
    sums = np.zeros((classes, features.shape[1]), np.float32)
    for row, label in zip(features[:fitted], labels, strict=False):
        sums[label] += row
    weights = cho_solve((factor, True), (sums / fitted - shares[:, None] * spread.mean).T, check_finite=False)

    found, temperature = [], None
    for part in parts(labels):
        x, y = features[part] - spread.mean, (labels[part, None] == np.arange(classes)) - shares
        whitened = solve_triangular(factor, x.T, lower=True, check_finite=False)
        leverage = np.minimum((np.einsum("ij,ij->j", whitened, whitened) + 1) / fitted, 0.999)[:, None]
        leverage[max(0, fitted - part.start) :] = 0
        left_out = 10 * ((x @ weights - leverage * y) / (1 - leverage) + shares)
        temperature = temperature or fit_temperature(left_out, labels[part])[0]
        scores = log_softmax(left_out / temperature)
        likelier, probability = scores.argmax(1), np.exp(scores.max(1))
        rows = np.flatnonzero((likelier != labels[part]) & (probability > 0.5))
        found += [(part.start + int(row), int(likelier[row]), float(probability[row])) for row in rows]
    return sorted(found, key=lambda suspect: -suspect[2])[:SHOWN]
