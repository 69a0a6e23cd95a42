"""Step 5: score the trained model on the test split, each photo once."""

from typing import Any, NamedTuple

import numpy as np

from ..core.data import metrics
from ..core.data.dataset import Dataset
from ..core.data.predictions import Predictions
from ..core.models.embeddings import Embeddings
from ..core.models.trained import TrainedModel
from ..core.runtime.errors import InputError

MISTAKES_SHOWN = 20


class EvaluateReport(NamedTuple):
    photos: int
    accuracy: float
    interval: tuple[float, float]
    loss: float
    per_class: dict[str, dict[str, Any]]
    confusion: list[tuple[int, int, int]]
    calibration: dict[str, Any]
    mistakes: list[dict[str, Any]]
    """The most confident ones first."""


def evaluate(dataset: Dataset, trained: str, embeddings: Embeddings, output: str) -> EvaluateReport:
    model = TrainedModel.load(trained)
    # Only a model that started from the served one can have seen a photo that is now in test.
    examples = [example for example in dataset.examples("test") if example.id not in model.seen]
    if not examples:
        raise InputError("The served model was trained on every test photo. Set train.from_served=false.")
    scores = model.log_probabilities(embeddings.of(model.encoder, examples).features)
    ids = [example.id for example in examples]
    Predictions(examples, scores).save(output)

    class_id = {name: at for at, name in enumerate(model.classes)}
    truth = np.array([class_id[example.label] for example in examples])
    predicted, confidence = scores.argmax(1), np.exp(scores.max(1))
    correct = predicted == truth
    wrong = [row for row in np.argsort(-confidence, kind="stable") if not correct[row]]
    return EvaluateReport(
        photos=len(examples),
        accuracy=float(correct.mean()),
        interval=metrics.wilson_interval(int(correct.sum()), len(correct)),
        loss=float(-scores[np.arange(len(truth)), truth].mean()),
        per_class=metrics.per_class(truth, predicted, model.classes),
        confusion=metrics.confusion(truth, predicted),
        calibration=metrics.calibration(confidence, correct),
        mistakes=[
            {"id": ids[row], "predicted": model.classes[predicted[row]], "probability": float(confidence[row])}
            for row in wrong[:MISTAKES_SHOWN]
        ],
    )
