"""The curved part of a head: a score for how near a photo lies to each of some points."""

from typing import Any, NamedTuple

import numpy as np


class Sketcher(NamedTuple):
    """Reduces embeddings to the few directions in which they vary most."""

    projection: np.ndarray
    offset: np.ndarray

    def sketch(self, features: Any) -> Any:
        return features @ self.projection + self.offset


class Radial(NamedTuple):
    projection: np.ndarray
    offset: np.ndarray
    centres: np.ndarray
    weights: np.ndarray
    """A row per centre, and a column per class."""

    def logits(self, features: Any, ops: Any) -> Any:
        return nearness(Sketcher(self.projection, self.offset).sketch(features), self.centres, ops) @ self.weights


def nearness(sketches: Any, centres: np.ndarray, ops: Any = np) -> Any:
    """The Gaussian kernel. `ops` is NumPy or TensorFlow, so that training and the served graph share this code."""
    squares = (sketches * sketches) @ np.ones((centres.shape[1], 1), np.float32)
    return ops.exp(sketches @ (2 * centres.T) - squares - np.square(centres).sum(1))
