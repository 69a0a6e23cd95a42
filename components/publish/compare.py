"""Scores the served model and the candidate on the same test photos."""

import numpy as np

from ..core.data.dataset import Dataset
from ..core.data.predictions import Predictions, chance_of_losses
from ..core.models.embedding_store import EmbeddingStore
from ..core.models.trained import TrainedModel
from ..core.serving.predictor import Predictor
from .gate import Comparison


def compare(served: Predictor, trained: str, evaluated: str, dataset: Dataset, store: EmbeddingStore) -> Comparison:
    """Counts only photos that the served model never learned from, of classes that it knows."""
    candidate, predictions = TrainedModel.load(trained), Predictions.load(evaluated, dataset)
    known, seen = served.trained.live_classes, served.trained.seen
    rows = [row for row, photo in enumerate(predictions.examples) if photo.id not in seen and photo.label in known]
    examples = [predictions.examples[row] for row in rows]
    theirs = ours = np.zeros(0, bool)
    labels = np.array([example.label for example in examples], object)
    if examples:
        choice = served.probabilities_of_records(examples, dataset, store).argmax(1)
        theirs = np.array(served.classes, object)[choice] == labels
        # The candidate chooses among the same classes. Otherwise a new class that resembles an old one would
        # count as a regression on every day to come.
        shared = [at for at, name in enumerate(candidate.classes) if name in known]
        choice = predictions.log_probabilities[rows][:, shared].argmax(1)
        ours = np.array(candidate.classes, object)[shared][choice] == labels
    losses, wins = int((theirs & ~ours).sum()), int((ours & ~theirs).sum())
    ids = {name: at for at, name in enumerate(candidate.classes)}
    return Comparison(
        photos=len(examples),
        losses=losses,
        wins=wins,
        chance=chance_of_losses(losses, wins),
        served_recall={name: theirs[labels == name].mean() for name in sorted(set(labels))},
        lost_classes=sorted(known - candidate.live_classes),
        renumbered=[name for at, name in enumerate(served.classes) if name in known and ids.get(name, at) != at],
    )
