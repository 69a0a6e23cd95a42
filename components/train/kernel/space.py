"""The features that the ridge regression reads: how alike a photo is to each of a sample of landmarks.

Likeness is the product of two standardised embeddings, plus a Gaussian of the distance between their sketches. With
every photo a landmark this is kernel ridge regression, and with fewer it is Nyström's approximation of it.
"""

import numpy as np

from ...core.data.reports import Shape
from ...core.models.radial import Radial, Sketcher, nearness
from ...core.models.trained import Head
from .ridge import divided, factor_of

SKETCH_WIDTH = 128
# The mean square of a sketch. It sets the Gaussian's reach.
SKETCH_SQUARE = 0.5
# A feature that hardly varies is not magnified beyond these shares of the usual deviation, and of its own size.
# Rounding in bfloat16 would then outweigh it.
LEAST_OF_USUAL, LEAST_OF_SIZE = 0.1, 0.02


class Sample:
    """Embeddings that stand for all. The first `own_width` features are the publisher's, and 0 means all of them."""

    def __init__(self, features: np.ndarray, own_width: int) -> None:
        self.mean, variance = features.mean(0), features.var(0)
        self.own_width = own_width or len(self.mean)
        self.has_two_parts = self.own_width < len(self.mean)
        floor = LEAST_OF_USUAL**2 * np.median(variance[variance > 0]) if variance.any() else 1
        self._deviation = np.sqrt(variance + floor + (LEAST_OF_SIZE * self.mean) ** 2, dtype=np.float32)
        self.standardized = self.standardize(features)
        self._squares = np.einsum("ij,ij->j", self.standardized, self.standardized) / len(features)
        self._sketched: dict[float, tuple[Sketcher, np.ndarray]] = {}

    def standardize(self, embeddings: np.ndarray) -> np.ndarray:
        return (embeddings - self.mean) / self._deviation

    def weights(self, last_layer: float) -> np.ndarray:
        """Factors that give standardised rows a mean square of 1, this share of which is the publisher's features."""
        own, others = np.split(self._squares, [self.own_width])
        shares = (last_layer, 1 - last_layer) if self.has_two_parts else (1, 0)
        squared = [share / max(part.sum(), 1e-6) for share, part in zip(shares, (own, others), strict=True)]
        return np.repeat(np.sqrt(squared, dtype=np.float32), [len(own), len(others)])

    def scale(self, last_layer: float) -> np.ndarray:
        """The same factors, for centred embeddings."""
        return self.weights(last_layer) / self._deviation

    def sketched(self, last_layer: float) -> tuple[Sketcher, np.ndarray]:
        """A sketcher for this read-out, and the sample's own sketches."""
        if last_layer not in self._sketched:
            rows = self.standardized * self.weights(last_layer)
            directions = _principal_directions(rows)
            sketches = rows @ directions
            factor = np.float32(np.sqrt(SKETCH_SQUARE / max(np.square(sketches).sum(1).mean(), 1e-6)))
            projection = directions * self.scale(last_layer)[:, None] * factor
            self._sketched[last_layer] = Sketcher(projection, -self.mean @ projection), sketches * factor
        return self._sketched[last_layer]


def _principal_directions(rows: np.ndarray) -> np.ndarray:
    """A few products with random vectors find them well enough."""
    spanning = np.random.default_rng(0).standard_normal((len(rows), min(SKETCH_WIDTH, *rows.shape)), np.float32)
    for _ in range(2):
        spanning = np.linalg.qr(rows @ (rows.T @ spanning))[0]
    return np.linalg.qr(rows.T @ spanning)[0]


def with_constant(features: np.ndarray) -> np.ndarray:
    return np.hstack([features, np.ones((len(features), 1), features.dtype)])


class Space:
    def __init__(self, sample: Sample, shape: Shape) -> None:
        self._mean, self._scale = sample.mean, sample.scale(shape.last_layer)
        self._landmarks = sample.standardized * sample.weights(shape.last_layer)
        (self._sketcher, self._centres), self._curve = sample.sketched(shape.last_layer), shape.curve
        likeness = self._landmarks @ self._landmarks.T + shape.curve * nearness(self._centres, self._centres)
        self._factor = factor_of(likeness, 1e-4)

    def features(self, embeddings: np.ndarray) -> np.ndarray:
        """In float16, since a fit holds them for every photo."""
        likeness = (embeddings - self._mean) * self._scale @ self._landmarks.T
        if self._curve:
            likeness += self._curve * nearness(self._sketcher.sketch(embeddings), self._centres)
        return with_constant(divided(self._factor, likeness.T).T.astype(np.float16))

    def head(self, weights: np.ndarray, bias: np.ndarray) -> tuple[Head, Radial | None]:
        """Gives `features(embeddings) @ weights + bias`, without holding any landmark's embedding."""
        by_landmark = divided(self._factor, weights[:-1], transposed=True)
        kernel = self._landmarks.T @ by_landmark * self._scale[:, None]
        radial = Radial(*self._sketcher, self._centres, self._curve * by_landmark) if self._curve else None
        return [(kernel, bias + weights[-1] - self._mean @ kernel)], radial
