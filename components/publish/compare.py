"""Scores the served model and the candidate on the same test photos."""

from typing import Any

import numpy as np

from ..core.data import metrics
from ..core.data.dataset import Dataset, Example
from ..core.data.predictions import Predictions
from ..core.models.embeddings import Embeddings
from ..core.models.trained import TrainedModel
from ..core.photos.picture import Geometry
from ..core.runtime.parallel import chunks, map_ahead
from ..core.serving.saved_model import TRAINED_FOLDER, ServedModel


def compare(
    served_folder: str, trained: str, evaluated: str, dataset: Dataset, embeddings: Embeddings
) -> dict[str, Any]:
    """Counts only photos that the served model never learned from, of classes that it knows."""
    served, candidate = TrainedModel.load(f"{served_folder}/{TRAINED_FOLDER}"), TrainedModel.load(trained)
    predictions, known = Predictions.load(evaluated, dataset), served.live_classes
    rows = [
        row
        for row, example in enumerate(predictions.examples)
        if example.id not in served.seen and example.label in known
    ]
    examples = [predictions.examples[row] for row in rows]
    theirs = ours = np.zeros(0, bool)
    labels = np.array([example.label for example in examples], object)
    if examples:
        if served.encoder.key == candidate.encoder.key and served.encoder.is_current:
            scores = served.log_probabilities(embeddings.of(candidate.encoder, examples).features)
        else:
            scores = _through_saved_model(served_folder, served.encoder.picture.geometry, examples, dataset)
        theirs = np.array(served.classes, object)[scores.argmax(1)] == labels
        # The candidate chooses among the same classes. Otherwise a new class that resembles an old one would
        # count as a regression on every day to come.
        shared = [at for at, name in enumerate(candidate.classes) if name in known]
        choice = predictions.log_probabilities[rows][:, shared].argmax(1)
        ours = np.array(candidate.classes, object)[shared][choice] == labels
    losses, wins = int((theirs & ~ours).sum()), int((ours & ~theirs).sum())
    ids = {name: at for at, name in enumerate(candidate.classes)}
    return {
        "photos": len(examples),
        "served_correct": int(theirs.sum()),
        "losses": losses,
        "wins": wins,
        "chance": metrics.chance_of_losses(losses, wins),
        "served_recall": {name: float(theirs[labels == name].mean()) for name in sorted(set(labels))},
        "lost_classes": sorted(known - candidate.live_classes),
        "renumbered": [name for at, name in enumerate(served.classes) if name in known and ids.get(name, at) != at],
    }


def _through_saved_model(folder: str, geometry: Geometry, examples: list[Example], dataset: Dataset) -> np.ndarray:
    model = ServedModel(folder)
    batches = map_ahead(lambda batch: list(map_ahead(dataset.image, batch, 16)), chunks(examples, 16), 2)
    return np.concatenate([model.probabilities_of_any(batch, geometry) for batch in batches])
