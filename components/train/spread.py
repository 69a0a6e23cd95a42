"""How embeddings vary. The head's fit and the search for wrong labels both start from this."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas, cholesky

ROWS_AT_ONCE = 2048
# Ridges within this ratio share a factor. No use of one needs it exact, and each takes as long as ten epochs.
RIDGE_STEP = 16


class Spread:
    def __init__(self, features: np.ndarray) -> None:
        self.mean, size = features.mean(0, np.float64).astype(np.float32), features.shape[1]
        # Only the lower triangle is filled.
        self._covariance = np.zeros((size, size), np.float32, "F")
        for part in parts(features):
            centred = features[part] - self.mean
            blas.ssyrk(1 / len(features), centred.T, 1, self._covariance, lower=True, overwrite_c=True)
        self.variance = float(self._covariance.diagonal().mean()) or 1.0
        """The variance of an average feature."""
        self._factors: dict[int, np.ndarray] = {}

    def factor(self, ridge: float) -> np.ndarray:
        """The lower Cholesky factor of the covariance with about `ridge` added to its diagonal."""
        # Much below this floor, rounding in float32 could leave the matrix without a factor.
        step = round(math.log(max(ridge / self.variance, 1e-5 * len(self.mean)), RIDGE_STEP))
        if step not in self._factors:
            matrix = self._covariance.copy("F")
            matrix[np.diag_indices_from(matrix)] += self.variance * RIDGE_STEP**step
            self._factors[step] = cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)
        return self._factors[step]


def parts(rows: np.ndarray) -> Iterator[slice]:
    return (slice(first, first + ROWS_AT_ONCE) for first in range(0, len(rows), ROWS_AT_ONCE))
