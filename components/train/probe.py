"""Fits a linear head on embeddings with L-BFGS. The problem is convex, so this takes seconds and needs no tuning."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from ..models.trained import Head, log_softmax
from .calibration import fit_temperature, kept_epoch

# Penalties on the summed loss, strongest first; each fit starts from the one before.
PENALTIES = (1000.0, 200.0, 40.0, 8.0, 1.5, 0.3)
ROWS_AT_ONCE = 8192


class Labelled(NamedTuple):
    features: np.ndarray
    labels: np.ndarray


class Probe(NamedTuple):
    head: Head
    l2: float
    epoch: int
    history: list[dict[str, float]]
    tried: list[dict[str, float]]


def fit_probe(train: Labelled, held_out: Labelled, offsets: np.ndarray, epochs: int, l2: float | None) -> Probe:
    """Choose the penalty and the epoch by calibrated loss on `held_out`. `offsets` are added to the logits."""
    mean = train.features.mean(0)
    x = train.features - mean
    scale = np.float32(np.sqrt(np.einsum("ij,ij->", x, x, dtype=np.float64) / x.size) or 1)
    x /= scale
    x_eval = (held_out.features - mean) / scale
    weights = np.zeros((x.shape[1] + 1, len(offsets)))
    fits: list[tuple[float, Probe]] = []
    for penalty in [l2] if l2 is not None else [penalty / len(x) / 2 for penalty in PENALTIES]:
        weights, loss, probe = _fit(
            weights, Labelled(x, train.labels), Labelled(x_eval, held_out.labels), offsets, epochs, penalty
        )
        fits.append((loss, probe))
        if len(fits) > 2 and min(loss for loss, _ in fits[-2:]) > fits[-3][0]:
            break
    chosen = min(range(len(fits)), key=lambda number: fits[number][0])
    best, path = fits[chosen][1], [row for _, probe in fits for row in probe.history]
    kernel, bias = best.head[0]
    return best._replace(
        head=[(kernel / scale, bias - mean / scale @ kernel)],
        epoch=sum(len(probe.history) for _, probe in fits[:chosen]) + best.epoch,
        history=[row | {"epoch": epoch} for epoch, row in enumerate(path, 1)],
        tried=[{"l2": probe.l2, "eval_loss": loss} for loss, probe in fits],
    )


def _fit(
    start: np.ndarray, train: Labelled, held_out: Labelled, offsets: np.ndarray, epochs: int, l2: float
) -> tuple[np.ndarray, float, Probe]:
    history: list[dict[str, float]] = []
    latest: dict[str, float] = {}
    best: tuple[float, int, np.ndarray] = (np.inf, 0, start)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(start.shape).astype(np.float32)
        loss, hits, gradient = 0.0, 0, np.zeros(start.shape)
        for first in range(0, len(train.labels), ROWS_AT_ONCE):
            x, labels = (array[first : first + ROWS_AT_ONCE] for array in train)
            rows = np.arange(len(labels))
            scores = log_softmax(x @ weights[:-1] + (weights[-1] + offsets))
            loss -= scores[rows, labels].sum(dtype=np.float64)
            hits += int((scores.argmax(1) == labels).sum())
            # The floor keeps out subnormal floats, which make matrix products many times slower.
            error = np.exp(np.maximum(scores, -40))
            error[rows, labels] -= 1
            gradient[:-1] += x.T @ error
            gradient[-1] += error.sum(0)
        latest.update(loss=loss / len(train.labels), accuracy=hits / len(train.labels))
        gradient /= len(train.labels)
        gradient[:-1] += 2 * l2 * weights[:-1]
        return latest["loss"] + l2 * float(np.square(weights[:-1]).sum()), gradient.ravel()

    def after_epoch(flat: Any) -> None:
        nonlocal best
        weights = flat.reshape(start.shape).astype(np.float32)
        logits = held_out.features @ weights[:-1] + weights[-1]
        _, loss = fit_temperature(logits + offsets, held_out.labels)
        accuracy = float((logits.argmax(1) == held_out.labels).mean())
        history.append({"epoch": len(history) + 1, **latest, "eval_loss": loss, "eval_accuracy": accuracy})
        if kept_epoch(history) == len(history):
            best = (loss, len(history), weights)

    result = minimize(
        objective,
        start.ravel(),
        jac=True,
        method="L-BFGS-B",
        callback=after_epoch,
        options={"maxiter": epochs, "ftol": 1e-6},
    )
    if not history:
        after_epoch(result.x)
    loss, epoch, weights = best
    return result.x.reshape(start.shape), loss, Probe([(weights[:-1], weights[-1])], l2, epoch, history, [])
