"""Scores the trained model on the test split, and works out what it can be expected to get on new photos."""

from collections import Counter

import numpy as np

from ..core.data.dataset import Dataset, Example
from ..core.data.outcome_table import OutcomeTable
from ..core.data.predictions import NO_CLASS, Predictions, calibration, confusion, grouped_interval, per_class
from ..core.data.related import clues_of, related_groups
from ..core.data.reports import EvaluateReport, Guess, Related
from ..core.models.embedder import Embedder
from ..core.models.embedding_store import gathered
from ..core.models.folds import Folds
from ..core.models.trained import TrainedModel
from ..core.runtime.errors import InputError
from ..core.runtime.progress import count, some
from .basis import Evidence, choose_basis

MISTAKES_SHOWN, PAIRS_SHOWN = 20, 6
# Most sets have a few related photos, so only this share of the test split is worth a notice.
NOTABLE_SHARE = 0.5


def evaluate(dataset: Dataset, trained: str, embedder: Embedder, output: str, is_test_given: bool) -> EvaluateReport:
    model, folds = TrainedModel.load(trained), Folds.load(trained)
    # Only a model that started from the served one can have seen a photo that is now in test.
    test = [example for example in dataset.examples("test") if example.id not in model.seen]
    if not test:
        raise InputError("The served model was trained on every test photo. Set train.from_served=false.")
    class_id = {name: at for at, name in enumerate(model.classes)}
    scores = gathered(embedder.batches(model.encoder, test, exact=True), len(test), model.log_probabilities)
    predictions = Predictions(test, scores)
    predictions.save(output)

    examples, (_, outcomes, groups) = test, OutcomeTable.of(predictions, model.classes)
    if folds:
        examples, groups = _with_fitted(test, folds, dataset, embedder)
        # The last place serves NO_CLASS.
        ids = np.array([*(class_id[name] for name in folds.classes), NO_CLASS])
        outcomes = np.concatenate([outcomes, folds.outcomes])
        outcomes["predicted"][len(test) :] = ids[folds.outcomes["predicted"]]
    OutcomeTable([example.id for example in examples], outcomes, groups).save(output)

    truth, predicted = np.array([class_id[example.label] for example in examples]), outcomes["predicted"]
    is_right, confidence = predicted == truth, outcomes["probability"]
    evidence = Evidence(np.arange(len(examples)) < len(test), predicted != NO_CLASS, is_right, groups)
    basis, counts = choose_basis(evidence, is_test_given, bool(folds and folds.is_of_the_model))
    wrong = [row for row in np.argsort(-confidence[: len(test)], kind="stable") if not is_right[row]]
    report = EvaluateReport(
        basis=basis,
        photos=int(counts.sum()),
        accuracy=float(is_right[counts].mean()),
        interval=grouped_interval(is_right[counts], groups[counts], basis == "cross_validation"),
        loss=float(outcomes["loss"][counts].mean()),
        per_class=per_class(truth[counts], predicted[counts], model.classes, Counter(one.label for one in test)),
        confusion=confusion(truth[counts], predicted[counts]),
        calibration=calibration(confidence[counts], is_right[counts]),
        mistakes=[
            Guess(id=test[row].id, predicted=model.classes[predicted[row]], probability=float(confidence[row]))
            for row in wrong[:MISTAKES_SHOWN]
        ],
        test_accuracy=float(is_right[: len(test)].mean()),
        related=_related(examples, evidence),
    )
    notices = _of_related(report, len(test), bool((counts & evidence.is_leaked).any()))
    if report.basis == "cross_validation" and folds and not folds.is_of_the_model:
        notices.append("This way of training is not cross-validated, so the figures are those of the default head.")
    if unscored := [name for name, row in report.per_class.items() if not row.photos and name in model.live_classes]:
        notices.append(f"Too few photos were held out to score {some(unscored)}. Add photos.")
    return report.model_copy(update={"notices": notices})


def _with_fitted(
    test: list[Example], folds: Folds, dataset: Dataset, embedder: Embedder
) -> tuple[list[Example], np.ndarray]:
    """The test photos and then the fitted ones, and the group of each."""
    fitted = {example.id: example for split in ("train", "eval") for example in dataset.examples(split)}
    examples = [*test, *(fitted[identity] for identity in folds.ids)]
    sketches = gathered(embedder.batches(folds.encoder, test, exact=False), len(test), folds.sketcher.sketch)
    return examples, related_groups(clues_of(examples, dataset, np.concatenate([sketches, folds.sketches])))


def _related(examples: list[Example], evidence: Evidence) -> Related:
    groups, leaked = evidence.groups, np.flatnonzero(evidence.is_leaked)
    sizes, pairs = np.bincount(groups), []
    for row in leaked[np.unique(groups[leaked], return_index=True)[1]][:PAIRS_SHOWN]:
        relative = np.argmax((groups == groups[row]) & ~evidence.is_test)
        pairs.append((examples[row].id, examples[relative].id))
    shared = sizes[sizes > 1].tolist()
    return Related(photos=sum(shared), groups=len(shared), test_photos=len(leaked), pairs=pairs)


def _of_related(report: EvaluateReport, test_photos: int, are_scored: bool) -> list[str]:
    related = report.related
    if related.test_photos < max(2, NOTABLE_SHARE * test_photos):
        return []
    found = (
        f"{related.photos:,} photos seem to be bursts, copies or other views, in {count(related.groups, 'group')}. "
        f"{related.test_photos:,} of the {test_photos:,} test photos have a relative that the model was fitted on"
    )
    effect = "which can inflate the figures" if are_scored else "so the figures leave those out"
    advice = "If paths show which photos belong together, source.group_pattern keeps them in one split."
    return [f"{found}, {effect}." + ("" if report.basis == "given_test" else f" {advice}")]
