"""Figures for a classifier's predictions."""

import math
from collections import Counter

import numpy as np

from .reports import Band, Calibration, ClassScores, Confusion

CALIBRATION_BINS = 10


def wilson_interval(hits: int, total: int) -> tuple[float, float]:
    """The 95% interval of a proportion. Unlike the normal one, it holds near 100% and on few photos."""
    z = 1.959964
    centre = hits + z**2 / 2
    spread = z * math.sqrt(hits * (total - hits) / total + z**2 / 4)
    return max(0.0, (centre - spread) / (total + z**2)), min(1.0, (centre + spread) / (total + z**2))


def per_class(truth: np.ndarray, predicted: np.ndarray, classes: list[str]) -> dict[str, ClassScores]:
    photos, claims, hits = (
        np.bincount(ids, minlength=len(classes)).tolist() for ids in (truth, predicted, truth[truth == predicted])
    )
    return {
        name: ClassScores(
            photos=photos[at],
            precision=hits[at] / claims[at] if claims[at] else None,
            recall=hits[at] / photos[at] if photos[at] else None,
            f1=2 * hits[at] / (photos[at] + claims[at]) if photos[at] else None,
        )
        for at, name in enumerate(classes)
    }


def confusion(truth: np.ndarray, predicted: np.ndarray) -> list[Confusion]:
    """The matrix's cells that are not zero, by class id."""
    cells = Counter(zip(truth.tolist(), predicted.tolist(), strict=True))
    return [Confusion(*cell, photos) for cell, photos in sorted(cells.items())]


def calibration(confidence: np.ndarray, correct: np.ndarray) -> Calibration:
    """Accuracy per band of confidence, and the expected calibration error."""
    band = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    bins = [
        Band(photos=int(chosen.sum()), confidence=confidence[chosen].mean(), accuracy=correct[chosen].mean())
        for chosen in (band == number for number in np.unique(band))
    ]
    error = sum(row.photos * abs(row.accuracy - row.confidence) for row in bins) / len(confidence)
    return Calibration(error=error, bins=bins)


def chance_of_losses(losses: int, wins: int) -> float:
    """McNemar's exact test, one-sided: how often two equally good models would differ at least this badly."""
    from scipy.special import bdtr

    return float(bdtr(wins, wins + losses, 0.5)) if losses else 1.0
