"""What a model says of the test photos, and the figures that follow from it."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from ..store import formats
from .dataset import Dataset, Example
from .reports import Band, Calibration, ClassScores, Confusion

CALIBRATION_BINS = 10


class Predictions(NamedTuple):
    examples: list[Example]
    log_probabilities: np.ndarray

    @classmethod
    def load(cls, evaluated: str, dataset: Dataset) -> "Predictions":
        arrays = formats.read_arrays(f"{evaluated}/predictions.npz")
        examples = {example.id: example for example in dataset.examples("test")}
        return cls([examples[identity] for identity in formats.unpack_ids(arrays["ids"])], arrays["log_probabilities"])

    def save(self, evaluated: str) -> None:
        ids = formats.pack_ids([example.id for example in self.examples])
        formats.write_arrays(f"{evaluated}/predictions.npz", {"ids": ids, "log_probabilities": self.log_probabilities})


def wilson_interval(hits: int, total: int) -> tuple[float, float]:
    """The 95% interval of a proportion. Unlike the normal one, it holds near 100% and on few photos."""
    z = 1.959964
    centre = hits + z**2 / 2
    spread = z * math.sqrt(hits * (total - hits) / total + z**2 / 4)
    return max(0.0, (centre - spread) / (total + z**2)), min(1.0, (centre + spread) / (total + z**2))


def per_class(truth: np.ndarray, predicted: np.ndarray, classes: list[str]) -> dict[str, ClassScores]:
    tallied = (truth, predicted, truth[truth == predicted])
    photos, claims, hits = (np.bincount(ids, minlength=len(classes)).tolist() for ids in tallied)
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
    bins = []
    for chosen in (band == number for number in np.unique(band)):
        bins.append(Band(photos=chosen.sum(), confidence=confidence[chosen].mean(), accuracy=correct[chosen].mean()))
    error = sum(row.photos * abs(row.accuracy - row.confidence) for row in bins) / len(confidence)
    return Calibration(error=error, bins=bins)


def chance_of_losses(losses: int, wins: int) -> float:
    """McNemar's exact test, one-sided: how often two equally good models would differ at least this badly."""
    from scipy.special import bdtr

    return float(bdtr(wins, wins + losses, 0.5)) if losses else 1.0
