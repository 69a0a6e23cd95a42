"""Real photos' embeddings, and the default head fitted on any choice of them."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from photomill.components.core.data.dataset import SPLITS
from photomill.components.core.data.ledger import Ledger
from photomill.components.core.data.predictions import per_class
from photomill.components.core.data.related import Clues, clues_of, related_groups
from photomill.components.core.models.embedding_store import Embedded
from photomill.components.core.models.folds import Folds
from photomill.components.core.models.trained import TrainedModel
from photomill.components.core.models.views import own_width
from photomill.components.publish.gate.case import Case
from photomill.components.train import BALANCE
from photomill.components.train.kernel import Photos, fit_kernel
from photomill.pipeline import runner
from photomill.pipeline.config import load_config
from photomill.pipeline.runs import lineage
from photomill.pipeline.runs.facts import load_facts
from photomill.pipeline.runs.run import Run

# The settings of a trial that is likely to be worse. The size is a multiple of DINOv2's patches.
TRIAL = "image.size=98"


class Labelled(NamedTuple):
    """A source as it stands on one day."""

    rows: np.ndarray
    labels: np.ndarray
    days: np.ndarray

    def only(self, chosen: np.ndarray) -> "Labelled":
        return Labelled(*(column[chosen] for column in self))

    def plus(self, other: "Labelled") -> "Labelled":
        return Labelled(*map(np.concatenate, zip(self, other, strict=True)))


class Model(NamedTuple):
    trained: TrainedModel
    case: Case
    is_trial: bool


class World:
    """Every set's photos, a row each. A set's own test photos never arrive, and tell a model's true accuracy."""

    def __init__(self, sources: list[str], folder: str, settings: list[str]) -> None:
        columns = [self._embedded(source, f"{folder}/{Path(source).stem}/standard", settings) for source in sources]
        joined = map(np.concatenate, zip(*columns, strict=True))
        self.sets, self.labels, self.is_held, self.subjects, self.thumbnails, self.sketches, *self.features = joined

    def _embedded(self, source: str, workdir: str, settings: list[str]) -> tuple[np.ndarray, ...]:
        def run(until: str, *more: str) -> Run:
            config = load_config(None, ["split.test=30", *settings, *more], images=source, workdir=workdir)
            return Run(config, load_facts(config.workdir, runner.run(config, until=until)["run"]))

        runs = run("train"), run("embed", TRIAL)
        by_split = {split: runs[0].dataset.examples(split) for split in SPLITS}
        examples = [example for split in SPLITS for example in by_split[split]]
        features = [one.embedder().features(lineage.encoder(one), examples, exact=False) for one in runs]
        self.own_width = own_width(lineage.encoder(runs[0]).views)
        sketches = Folds.load(runs[0].output("train")).sketcher.sketch(features[0])
        clues = clues_of(examples, runs[0].dataset, sketches)
        is_held = np.arange(len(examples)) >= len(examples) - len(by_split["test"])
        names, labels = np.full(len(examples), Path(source).stem), np.array([example.label for example in examples])
        return names, labels, is_held, related_groups(clues), clues.thumbnails, sketches, *features

    def fit(self, photos: Labelled, is_trial: bool = False) -> Model:
        """What `split`, `train` and `evaluate` do."""
        photos = photos.only(np.isin(photos.labels, photos.labels[photos.rows % 10 > 0]))
        is_test, features = photos.rows % 10 == 0, self.features[is_trial][photos.rows]
        classes, truth = np.unique(photos.labels, return_inverse=True)
        fitted, counts = features[~is_test], np.bincount(truth[~is_test])

        def relate(sketches: np.ndarray, chosen: np.ndarray = ~is_test) -> np.ndarray:
            thumbnails = self.thumbnails[photos.rows[chosen]]
            return related_groups(Clues(truth[chosen], sketches, thumbnails, np.zeros(len(sketches))))

        def read(rows: np.ndarray) -> list[Embedded]:
            return [Embedded(np.arange(len(rows)), fitted[rows])]

        offsets = np.float32(BALANCE * np.log(counts / counts.max()))
        head, radial, fit = fit_kernel(Photos(truth[~is_test], read, relate, self.own_width, offsets))
        trained = TrainedModel(None, classes.tolist(), head, set(), radial)
        groups = relate(fit.sketcher.sketch(features), np.ones(len(truth), bool))
        ledger = Ledger.unjudged((f"{row:x}" for row in photos.rows), photos.labels, photos.days)
        ledger = ledger.answered(np.exp(trained.log_probabilities(features)), trained.classes)
        ledger.predicted[~is_test] = classes[fit.outcomes["predicted"]]
        ledger.suspicion[~is_test] = fit.outcomes["suspicion"]
        is_leaked = is_test & np.isin(groups, groups[~is_test])
        ledger = replace(ledger, groups=groups, is_test=is_test, is_leaked=is_leaked)

        answers, tested = np.searchsorted(classes, ledger.predicted), Counter(photos.labels[is_test].tolist())
        scores = per_class(truth[~is_leaked], answers[~is_leaked], trained.classes, tested)
        accuracy = float(ledger.is_right[~is_leaked].mean())
        return Model(trained, Case(ledger, accuracy, "cross_validation", scores), is_trial)

    def answers(self, model: Model, photos: Ledger) -> Ledger:
        features = self.features[model.is_trial][photos.ids]
        return photos.answered(np.exp(model.trained.log_probabilities(features)), model.trained.classes)

    def true_accuracy(self, model: Model, name: str) -> float:
        rows = np.flatnonzero((self.sets == name) & self.is_held)
        choices = model.trained.log_probabilities(self.features[model.is_trial][rows]).argmax(1)
        return float((np.array(model.trained.classes)[choices] == self.labels[rows]).mean())
