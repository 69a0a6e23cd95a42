"""Scores the trained model on the test split, each photo once."""

import numpy as np

from ..core.data.dataset import Dataset
from ..core.data.predictions import Predictions, calibration, confusion, per_class, wilson_interval
from ..core.data.reports import EvaluateReport, Guess
from ..core.models.embedder import Embedder
from ..core.models.trained import TrainedModel
from ..core.runtime.errors import InputError

MISTAKES_SHOWN = 20


def evaluate(dataset: Dataset, trained: str, embedder: Embedder, output: str) -> EvaluateReport:
    model = TrainedModel.load(trained)
    # Only a model that started from the served one can have seen a photo that is now in test.
    examples = [example for example in dataset.examples("test") if example.id not in model.seen]
    if not examples:
        raise InputError("The served model was trained on every test photo. Set train.from_served=false.")
    scores = model.log_probabilities(embedder.features(model.encoder, examples))
    Predictions(examples, scores).save(output)

    class_id = {name: at for at, name in enumerate(model.classes)}
    truth = np.array([class_id[example.label] for example in examples])
    predicted, confidence = scores.argmax(1), np.exp(scores.max(1))
    correct = predicted == truth
    wrong = [row for row in np.argsort(-confidence, kind="stable") if not correct[row]]
    return EvaluateReport(
        photos=len(examples),
        accuracy=float(correct.mean()),
        interval=wilson_interval(int(correct.sum()), len(correct)),
        loss=float(-scores[np.arange(len(truth)), truth].mean()),
        per_class=per_class(truth, predicted, model.classes),
        confusion=confusion(truth, predicted),
        calibration=calibration(confidence, correct),
        mistakes=[
            Guess(id=examples[row].id, predicted=model.classes[predicted[row]], probability=confidence[row])
            for row in wrong[:MISTAKES_SHOWN]
        ],
    )
