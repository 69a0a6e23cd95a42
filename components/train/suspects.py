"""Finds the photos whose labels are likeliest to be wrong."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from ..core.data.dataset import Example
from ..core.data.reports import Guess
from ..core.models.trained import log_softmax
from .calibration import fit_temperature
from .probe import Spread, parts

SHOWN = 20


def suspect_labels(
    examples: Sequence[Example], features: np.ndarray, labels: np.ndarray, fitted: int, spread: Spread, names: list[str]
) -> list[Guess]:
    """`labels` are positions in `names`, and `spread` is that of the first `fitted` rows.

    The head has fitted its own wrong labels, so it cannot tell. Ridge regression gives, in closed form, what a
    model that had seen every training photo but this one would say.
    """
    classes = len(names)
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
        found += contradicted(examples[part], log_softmax(left_out / temperature), names)
    return worst(found)


def contradicted(examples: Sequence[Example], log_probabilities: np.ndarray, names: list[str]) -> list[Guess]:
    guesses = zip(examples, log_probabilities.argmax(1), np.exp(log_probabilities.max(1)), strict=True)
    return [
        Guess(id=example.id, predicted=names[likelier], probability=float(probability))
        for example, likelier, probability in guesses
        if probability > 0.5 and names[likelier] != example.label
    ]


def worst(suspects: list[Guess]) -> list[Guess]:
    return sorted(suspects, key=lambda suspect: -suspect.probability)[:SHOWN]
