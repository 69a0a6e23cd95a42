"""Scores the served model: beside the candidate on the same test photos, and on the days since its own."""

import numpy as np

from ..core.data.dataset import SPLITS, Dataset
from ..core.data.photo_index import read_index
from ..core.data.predictions import Predictions, chance_of_losses
from ..core.data.reports import Forecast
from ..core.models.embedding_store import EmbeddingStore
from ..core.models.trained import TrainedModel
from ..core.serving.predictor import Predictor
from ..core.serving.versions import Version
from .gate import Comparison

# If the backbone has changed, the served model has to run on each of these.
MOST_FORECAST_PHOTOS = 1000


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


def forecast(served: Predictor, version: Version, dataset: Dataset, store: EmbeddingStore) -> Forecast | None:
    """On photos of days after its own, in every split, of classes that it knows. None without any."""
    days = {photo.id: photo.day for photo in read_index(dataset.location) if photo.status == "accepted"}
    later = {identity for identity, day in days.items() if day > version.data_day} - served.trained.seen
    known = served.trained.live_classes
    examples = [one for split in SPLITS for one in dataset.examples(split) if one.id in later and one.label in known]
    examples = sorted(examples)[:MOST_FORECAST_PHOTOS]
    if not (version.data_day and examples):
        return None
    choices = served.probabilities_of_records(examples, dataset, store, exact=False).argmax(1)
    hits = sum(served.classes[choice] == example.label for choice, example in zip(choices, examples, strict=True))
    return Forecast(version=version.number, photos=len(examples), accuracy=hits / len(examples))
