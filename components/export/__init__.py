"""Writes the SavedModel, reloads it, and checks it against the trained model on original files."""

import hashlib
import tempfile

import numpy as np

from ..core.data.dataset import Dataset
from ..core.data.photo_index import Photo, read_index
from ..core.data.predictions import Predictions
from ..core.data.reports import ExportReport
from ..core.models.encoder import TRAINED_FILES, TUNED_BACKBONE
from ..core.models.trained import TrainedModel
from ..core.photos.decode import is_cmyk
from ..core.photos.picture import Geometry
from ..core.photos.pixels import on_canvas
from ..core.runtime.errors import PhotomillError
from ..core.serving.saved_model import TRAINED_FOLDER, LoadedModel
from ..core.settings import ExportSettings
from ..core.store import storage
from .saved_model import write_saved_model

CHECKED_PHOTOS = 12
# Relative error of the logits. Both sides see the same pixels, so this only allows for a GPU's rounding.
TOLERANCE = 0.03


def export(
    dataset: Dataset, transformed: str, trained: str, evaluated: str, output: str, settings: ExportSettings
) -> ExportReport:
    """Write `output/saved_model`."""
    model = TrainedModel.load(trained)
    transform_copy = storage.local_copy(f"{transformed}/transform_fn")
    with tempfile.TemporaryDirectory(prefix="photomill-") as scratch, transform_copy as transform_fn:
        write_saved_model(model, transform_fn, scratch, settings.filename_signature)
        predictions = Predictions.load(evaluated, dataset)
        report = _check(LoadedModel(scratch), model.encoder.picture.geometry, predictions, dataset)
        # With these the model can be compared with a later one, or trained further, without its work directory.
        for name in {*TRAINED_FILES, TUNED_BACKBONE} & {*storage.children(trained)}:
            storage.copy(f"{trained}/{name}", f"{scratch}/{TRAINED_FOLDER}/{name}")
        storage.copy_folder(scratch, f"{output}/saved_model")
    return report


def _check(served: LoadedModel, geometry: Geometry, predictions: Predictions, dataset: Dataset) -> ExportReport:
    photos = {photo.id: photo for photo in read_index(dataset.location) if photo.status == "accepted"}
    by_confidence = np.argsort(predictions.log_probabilities.max(1), kind="stable")
    # The closest calls, where a small difference would change a label, and others from across the range.
    half = CHECKED_PHOTOS // 2
    rows = sorted({*by_confidence[:half], *by_confidence[np.linspace(0, len(by_confidence) - 1, half + 1, dtype=int)]})
    expected = predictions.log_probabilities[rows]
    examples = [predictions.examples[row] for row in rows]
    files = (_file_of(photos[example.id], dataset.image(example), geometry) for example in examples)
    actual = np.concatenate([served.probabilities([file], geometry) for file in files])

    # Logits, because a wrong normalisation hardly moves a probability that is near 1.
    visible = expected > -50
    error = np.where(visible, np.log(np.maximum(actual, 1e-30)) - expected, 0)
    error -= visible * error.sum(1, keepdims=True) / visible.sum(1, keepdims=True)
    spread = max(0.5, np.mean([row[shown].std() for row, shown in zip(expected, visible, strict=True)]))
    relative = np.sqrt((error**2).sum(1) / visible.sum(1)) / spread
    for example, found in zip(examples, relative, strict=True):
        if not found <= TOLERANCE:
            raise PhotomillError(
                f"The exported model disagrees with the trained one on {photos[example.id].source}: "
                f"its logits are off by {found:.0%}, and {TOLERANCE:.0%} is allowed. Nothing was exported."
            )
    same = int((actual.argmax(1) == expected.argmax(1)).sum())
    return ExportReport(checked=len(rows), same_label=same, largest_difference=np.abs(actual - np.exp(expected)).max())


def _file_of(photo: Photo, record: bytes, geometry: Geometry) -> bytes:
    """The original file, if it is still there and a server should see in it the very pixels that were scored."""
    try:
        original = photo.original()
    except FileNotFoundError:
        return record
    # TensorFlow rounds CMYK differently. A photo that was converted for training is stored with loss.
    if original == record or hashlib.sha256(original).hexdigest() != photo.id or is_cmyk(original):
        return record
    return original if np.array_equal(on_canvas(original, geometry), on_canvas(record, geometry)) else record
