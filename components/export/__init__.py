"""Step 6: write the SavedModel, reload it, and check it against the trained model on original files."""

import hashlib
import tempfile
from typing import NamedTuple

import numpy as np

from .. import storage
from ..dataset import Dataset, Example
from ..errors import PhotomillError
from ..evaluate import Predictions
from ..models.trained import FILES, TUNED_BACKBONE, TrainedModel
from ..photo_index import Photo, read_index
from ..served import TRAINED_FOLDER, ServedModel, UnservablePhoto
from ..settings import ExportSettings
from .saved_model import write_saved_model

CHECKED_PHOTOS = 12
# Relative error of the logits. A re-encoded record can differ from its original by compression noise.
TOLERANCE, REENCODED_TOLERANCE = 0.03, 0.35


class ExportReport(NamedTuple):
    checked: int
    same_label: int
    largest_difference: float
    """In any class's probability."""


def export(
    dataset: Dataset, transformed: str, trained: str, evaluated: str, output: str, settings: ExportSettings
) -> ExportReport:
    """Write `output/saved_model`."""
    model = TrainedModel.load(trained)
    with (
        tempfile.TemporaryDirectory(prefix="photomill-") as scratch,
        storage.local_folder(f"{transformed}/transform_fn") as transform_fn,
    ):
        write_saved_model(model, transform_fn, scratch, settings.filename_signature)
        report = _check(ServedModel(scratch), Predictions.load(evaluated, dataset), dataset)
        # With these the model can be compared with a later one, or trained further, without its work directory.
        for name in {*FILES, TUNED_BACKBONE} & {*storage.children(trained)}:
            storage.copy(f"{trained}/{name}", f"{scratch}/{TRAINED_FOLDER}/{name}")
        storage.copy_folder(scratch, f"{output}/saved_model")
    return report


def _check(served: ServedModel, predictions: Predictions, dataset: Dataset) -> ExportReport:
    photos = {photo.id: photo for photo in read_index(dataset.location) if photo.status == "accepted"}
    by_confidence = np.argsort(predictions.log_probabilities.max(1), kind="stable")
    # The closest calls, where a small difference would change a label, and others from across the range.
    half = CHECKED_PHOTOS // 2
    rows = sorted({*by_confidence[:half], *by_confidence[np.linspace(0, len(by_confidence) - 1, half + 1, dtype=int)]})
    expected = predictions.log_probabilities[rows]
    results = [
        _score(served, photos[example.id], example, dataset) for example in (predictions.examples[row] for row in rows)
    ]
    actual = np.stack([probabilities for probabilities, _ in results])

    # Logits, because a wrong normalisation hardly moves a probability that is near 1.
    visible = expected > -50
    error = np.where(visible, np.log(np.maximum(actual, 1e-30)) - expected, 0)
    error -= visible * error.sum(1, keepdims=True) / visible.sum(1, keepdims=True)
    spread = max(0.5, np.mean([row[shown].std() for row, shown in zip(expected, visible, strict=True)]))
    relative = np.sqrt((error**2).sum(1) / visible.sum(1)) / spread
    for row, found, (_, tolerance) in zip(rows, relative, results, strict=True):
        if not found <= tolerance:
            raise PhotomillError(
                f"The exported model disagrees with the trained one on {photos[predictions.examples[row].id].source}: "
                f"its logits are off by {found:.0%}, and {tolerance:.0%} is allowed. Nothing was exported."
            )
    same = int((actual.argmax(1) == expected.argmax(1)).sum())
    return ExportReport(len(rows), same, float(np.abs(actual - np.exp(expected)).max()))


def _score(served: ServedModel, photo: Photo, example: Example, dataset: Dataset) -> tuple[np.ndarray, float]:
    """The probabilities for the original file, or for its record if the original is gone or cannot be served."""
    record = dataset.image(example)
    try:
        original = photo.original()
        if hashlib.sha256(original).hexdigest() == photo.id:
            return served.probabilities([original])[0], TOLERANCE if original == record else REENCODED_TOLERANCE
    except (FileNotFoundError, UnservablePhoto):
        pass
    return served.probabilities([record])[0], TOLERANCE
