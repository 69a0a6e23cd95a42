"""Ridge regression onto classes, and in closed form what it would say of photos that it had not been fitted on."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, cholesky, solve_triangular

from ...core.data.by_class import class_sums
from ..sampling import ROWS_AT_ONCE, parts

# As a share of the products' trace. With less, rounding in float32 could leave them without a factor.
LEAST_PENALTY = 1e-6


class Sums(NamedTuple):
    """All that a fit needs of its photos. More can be added at any time, with the same result."""

    products: np.ndarray
    """Of each two features. Only the lower triangle is filled."""
    by_class: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, labels: np.ndarray, classes: int) -> "Sums":
        width = features.shape[1]
        empty = cls(np.zeros((width, width), np.float32, "F"), np.zeros((width, classes), np.float32))
        return empty.plus(features, labels)

    def plus(self, features: np.ndarray, labels: np.ndarray) -> "Sums":
        products, by_class = self.products.copy("F"), self.by_class.copy()
        for part in parts(labels):
            rows = features[part].astype(np.float32)
            blas.ssyrk(1, rows.T, 1, products, lower=True, overwrite_c=True)
            by_class += class_sums(rows, labels[part], by_class.shape[1]).T
        return Sums(products, by_class)


def factor_of(matrix: np.ndarray, penalty: float) -> np.ndarray:
    """The lower Cholesky factor, after adding at least `penalty` to the diagonal."""
    padded = matrix.copy("F")
    padded[np.diag_indices_from(padded)] += max(penalty, LEAST_PENALTY * float(np.trace(matrix)))
    return cholesky(padded, lower=True, overwrite_a=True, check_finite=False)


def divided(factor: np.ndarray, columns: np.ndarray, transposed: bool = False) -> np.ndarray:
    return solve_triangular(factor, columns, int(transposed), lower=True, check_finite=False)


class Ridge:
    def __init__(self, sums: Sums, penalty: float) -> None:
        self._factor = factor_of(sums.products, penalty)
        self._whitened_weights = divided(self._factor, sums.by_class)

    @property
    def weights(self) -> np.ndarray:
        return divided(self._factor, self._whitened_weights, transposed=True)

    def left_out(self, features: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Each photo's scores from a fit without its group. The photos are whole groups of those in the sums."""
        scores = np.empty((len(labels), self._whitened_weights.shape[1]), np.float32)
        by_group = np.argsort(groups, kind="stable")
        cuts = np.searchsorted(groups[by_group], np.unique(groups[by_group[::ROWS_AT_ONCE]]))
        for rows in np.split(by_group, cuts[1:]):
            scores[rows] = self._left_out(features[rows].astype(np.float32), labels[rows], groups[rows])
        return scores

    def _left_out(self, features: np.ndarray, labels: np.ndarray, sorted_groups: np.ndarray) -> np.ndarray:
        whitened, own = divided(self._factor, features.T).T, (np.arange(len(labels)), labels)
        errors = whitened @ self._whitened_weights
        errors[own] -= 1
        # The more that photos sway their own scores, the more their errors grow once they are left out.
        _, starts, sizes = np.unique(sorted_groups, return_index=True, return_counts=True)
        alone = starts[sizes == 1]
        errors[alone] /= np.maximum(1 - np.square(whitened[alone]).sum(1, keepdims=True), 1e-6)
        for start, size in zip(starts[sizes > 1], sizes[sizes > 1], strict=True):
            errors[start : start + size] = _grown(whitened[start : start + size], errors[start : start + size])
        errors[own] += 1
        return errors


def _grown(whitened: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """A group's errors without it in the fit. Both ways give the same, and the smaller matrix is taken."""
    photos, width = whitened.shape
    if photos <= width:
        return np.linalg.solve(np.eye(photos) - whitened @ whitened.T, errors)
    return errors + whitened @ np.linalg.solve(np.eye(width) - whitened.T @ whitened, whitened.T @ errors)
