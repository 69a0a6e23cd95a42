"""What a model says of the test photos, and the figures that follow from it."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..store import formats
from .dataset import Dataset, Example
from .reports import Band, Calibration, ClassScores, Confusion

CALIBRATION_BINS, FEW_PHOTOS = 10, 50
# What a model says of one labelled photo: the likeliest class and its probability, the label's loss, and a suspicion
# from 0 to 1. That is over a half when another class is likelier than the label.
OUTCOME = np.dtype([("predicted", np.int32), *((name, np.float32) for name in ("probability", "loss", "suspicion"))])
NO_CLASS = -1
UNJUDGED = (NO_CLASS, 0, 0, 0)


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


def outcomes_of(log_probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    found, own = np.empty(len(labels), OUTCOME), (np.arange(len(labels)), labels)
    found["predicted"], found["probability"] = log_probabilities.argmax(1), np.exp(log_probabilities.max(1))
    found["loss"], rivals = -log_probabilities[own], np.exp(log_probabilities)
    rivals[own] = 0
    found["suspicion"] = (1 + rivals.max(1) - np.exp(log_probabilities[own])) / 2
    return found


def grouped_interval(correct: np.ndarray, groups: np.ndarray, is_cross_validated: bool) -> tuple[float, float]:
    """Wilson's interval, counting the photos of a group for less the more they are right or wrong together."""
    accuracy, photos = float(correct.mean()), len(correct)
    if 0 < accuracy < 1:
        inflation = np.square(np.bincount(groups, correct - accuracy)).sum() / photos / (accuracy * (1 - accuracy))
    else:
        inflation = np.square(np.bincount(groups)).sum() / photos
    independent = photos / max(1.0, float(inflation))
    if is_cross_validated:
        # Photos that were fitted on for each other err together, so they count for half, and for less if few.
        independent /= 2 + FEW_PHOTOS / independent
    return wilson_interval(accuracy * independent, independent)


def wilson_interval(hits: float, total: float) -> tuple[float, float]:
    """The 95% interval of a proportion. Unlike the normal one, it holds near 100% and on few photos."""
    z = 1.959964
    centre = hits + z**2 / 2
    spread = z * math.sqrt(hits * (total - hits) / total + z**2 / 4)
    return max(0.0, (centre - spread) / (total + z**2)), min(1.0, (centre + spread) / (total + z**2))


def per_class(
    truth: np.ndarray, predicted: np.ndarray, classes: list[str], test_photos: Mapping[str, int] | None = None
) -> dict[str, ClassScores]:
    tallied = (truth, predicted, truth[truth == predicted])
    photos, claims, hits = (np.bincount(ids, minlength=len(classes)).tolist() for ids in tallied)
    return {
        name: ClassScores(
            photos=photos[at],
            precision=hits[at] / claims[at] if claims[at] else None,
            recall=hits[at] / photos[at] if photos[at] else None,
            f1=2 * hits[at] / (photos[at] + claims[at]) if photos[at] else None,
            test_photos=None if test_photos is None else test_photos.get(name, 0),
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
