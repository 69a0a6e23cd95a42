"""Fits a linear head on embeddings with L-BFGS. The problem is convex, so this takes seconds and needs no tuning."""

import math
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, cho_solve, cholesky

from ..core.data.reports import ProbeStage
from ..core.models.trained import Head
from .calibration import fit_temperature, kept_epoch
from .lbfgs import descend
from .sampling import parts, sample_of

# Penalties on the summed loss, strongest first; each fit starts from the one before.
PENALTIES = (1000.0, 200.0, 40.0, 8.0, 1.5, 0.3)
# With over twice as many photos, the penalty is chosen on this many, and only the last fit reads them all.
PATH_PHOTOS = 10_000
# Ridges within this ratio share a factor. No use of one needs it exact, and each takes as long as ten epochs.
RIDGE_STEP = 16


class Spread:
    """How embeddings vary."""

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


class Labelled(NamedTuple):
    features: np.ndarray
    labels: np.ndarray

    def rows(self, chosen: np.ndarray) -> "Labelled":
        return Labelled(self.features[chosen], self.labels[chosen])


class Fitting(NamedTuple):
    """What a head is fitted with, besides its training photos."""

    held_out: Labelled
    spread: Spread
    offsets: np.ndarray
    """Added to the logits."""
    epochs: int


def fit_probe(train: Labelled, fitting: Fitting, l2: float | None) -> tuple[Head, ProbeStage]:
    """Choose the penalty and the epoch by calibrated loss on the held-out photos."""
    is_large = l2 is None and len(train.labels) > 2 * PATH_PHOTOS
    problem = _Problem(train.rows(sample_of(train.labels, PATH_PHOTOS)) if is_large else train, fitting)
    weights, fits = np.zeros((len(fitting.offsets), len(fitting.spread.mean) + 1), np.float32), []
    penalties = [penalty / len(problem.train.labels) / 2 for penalty in PENALTIES] if l2 is None else [l2]
    for penalty in penalties:
        fits.append(problem.fit(weights, penalty))
        weights = fits[-1].weights
        if len(fits) > 2 and min(fit.eval_loss for fit in fits[-2:]) > fits[-3].eval_loss:
            break
    chosen = min(range(len(fits)), key=lambda number: fits[number].eval_loss)
    if is_large:
        penalty, problem.train = fits[chosen].l2 * len(problem.train.labels) / len(train.labels), train
        fits.append(problem.fit(fits[chosen].weights, penalty))
        chosen = len(fits) - 1
    path = [row for fit in fits for row in fit.history]
    return [problem.layer(fits[chosen].kept)], ProbeStage(
        l2=fits[chosen].l2,
        epoch=sum(len(fit.history) for fit in fits[:chosen]) + kept_epoch(fits[chosen].history),
        history=[row | {"epoch": epoch} for epoch, row in enumerate(path, 1)],
        tried=[{"l2": fit.l2, "eval_loss": fit.eval_loss} for fit in fits],
    )


class _Fit(NamedTuple):
    l2: float
    weights: np.ndarray
    kept: np.ndarray
    """The weights at the kept epoch."""
    history: list[dict[str, float]]

    @property
    def eval_loss(self) -> float:
        return self.history[kept_epoch(self.history) - 1]["eval_loss"]


class _Problem:
    """Weights have a row per class: its kernel for centred features, and then its bias."""

    def __init__(self, train: Labelled, fitting: Fitting) -> None:
        self.train, (self.held_out, self.spread, self.offsets, self.epochs) = train, fitting
        self.latest: dict[str, float] = {}
        # The mean of p(1 - p), by which the covariance is multiplied in the Hessian.
        self.doubt = 1 / len(self.offsets)

    def fit(self, start: np.ndarray, l2: float) -> _Fit:
        # The penalty is meant for features with a variance of 1.
        ridge, doubt = 2 * l2 * self.spread.variance, self.doubt
        factor = self.spread.factor(ridge / doubt)

        def precondition(gradient: np.ndarray) -> np.ndarray:
            kernel = cho_solve((factor, True), gradient[:, :-1].T, check_finite=False).T
            return np.hstack([kernel, gradient[:, -1:]]) / doubt

        history: list[dict[str, float]] = []
        weights = kept = start
        points = descend(partial(self.objective, ridge=ridge), start, precondition)
        for weights in islice(points, self.epochs):
            history.append({"epoch": len(history) + 1, **self.latest, **self.scores(weights)})
            kept = weights if kept_epoch(history) == len(history) else kept
        return _Fit(l2, weights, kept, history or [{"epoch": 1, **self.latest, **self.scores(start)}])

    def layer(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel and bias for features as they are. Centring them would need a second copy of them all."""
        kernel = np.ascontiguousarray(weights[:, :-1].T)
        return kernel, weights[:, -1] - self.spread.mean @ kernel

    def scores(self, weights: np.ndarray) -> dict[str, float]:
        (kernel, bias), held_out = self.layer(weights), self.held_out
        logits = held_out.features @ kernel + bias
        accuracy = float((logits.argmax(1) == held_out.labels).mean())
        return {"eval_loss": fit_temperature(logits + self.offsets, held_out.labels)[1], "eval_accuracy": accuracy}

    def objective(self, weights: np.ndarray, ridge: float) -> tuple[float, np.ndarray]:
        (kernel, bias), photos = self.layer(weights), len(self.train.labels)
        loss, hits, certainty, gradient = 0.0, 0, 0.0, np.zeros_like(weights)
        for part in parts(self.train.labels):
            x, labels = self.train.features[part], self.train.labels[part]
            own = (np.arange(len(labels)), labels)
            logits = x @ kernel + (bias + self.offsets)
            logits -= logits.max(1, keepdims=True)
            hits, loss = hits + int((logits[own] == 0).sum()), loss - logits[own].sum(dtype=np.float64)
            # The floor keeps out subnormal floats, which make matrix products many times slower.
            error = np.exp(np.maximum(logits, -40, out=logits), out=logits)
            totals = error.sum(1, keepdims=True)
            error /= totals
            loss, certainty = loss + np.log(totals).sum(dtype=np.float64), certainty + float(np.vdot(error, error))
            error[own] -= 1
            gradient[:, :-1] += error.T @ x
            gradient[:, -1] += error.sum(0)
        self.latest = {"loss": float(loss) / photos, "accuracy": hits / photos}
        self.doubt = max(1 - certainty / photos, 1e-4) / len(bias)
        gradient /= photos
        gradient[:, :-1] += ridge * weights[:, :-1] - gradient[:, -1:] * self.spread.mean
        return self.latest["loss"] + ridge / 2 * float(np.vdot(kernel, kernel)), gradient
