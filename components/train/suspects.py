"""Finds the photos whose labels are likeliest to be wrong."""

import numpy as np

from ..models.trained import log_softmax
from .calibration import fit_temperature

SHOWN = 20
ROWS_AT_ONCE = 8192


def suspect_labels(features: np.ndarray, labels: np.ndarray, classes: int) -> list[tuple[int, int, float]]:
    """(row, likelier class, its probability), worst first.

    The head has fitted its own wrong labels, so it cannot tell. Ridge regression gives, in closed form, what a
    model that had seen every photo but this one would say.
    """
    mean, size = features.mean(0), features.shape[1]
    parts = [slice(first, first + ROWS_AT_ONCE) for first in range(0, len(labels), ROWS_AT_ONCE)]
    shares = (np.bincount(labels, minlength=classes) / len(labels)).astype(np.float32)

    def centred(part: slice) -> tuple[np.ndarray, np.ndarray]:
        return features[part] - mean, (labels[part, None] == np.arange(classes)) - shares

    gram, cross = np.zeros((size, size)), np.zeros((size, classes))
    for x, y in map(centred, parts):
        gram += x.T @ x
        cross += x.T @ y
    inverse = np.linalg.inv(gram + (np.trace(gram) / len(labels) / 4 + 1e-9) * np.eye(size))
    weights, inverse = (inverse @ cross).astype(np.float32), inverse.astype(np.float32)

    found, temperature = [], None
    for part in parts:
        x, y = centred(part)
        leverage = np.minimum(((x @ inverse) * x).sum(1, keepdims=True) + 1 / len(labels), 0.999)
        left_out = 10 * ((x @ weights - leverage * y) / (1 - leverage) + shares)
        temperature = temperature or fit_temperature(left_out, labels[part])[0]
        scores = log_softmax(left_out / temperature)
        likelier, probability = scores.argmax(1), np.exp(scores.max(1))
        rows = np.flatnonzero((likelier != labels[part]) & (probability > 0.5))
        found += [(part.start + int(row), int(likelier[row]), float(probability[row])) for row in rows]
    return sorted(found, key=lambda suspect: -suspect[2])[:SHOWN]
