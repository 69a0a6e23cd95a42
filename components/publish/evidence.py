"""Gathers the gate's tables: a run's ledger, a version's, and what a model says of photos that it has not seen."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..core.data.dataset import SPLITS, Dataset, Example
from ..core.data.ledger import Ledger, short_ids
from ..core.data.outcome_table import OutcomeTable
from ..core.data.photo_index import read_index
from ..core.data.predictions import Predictions
from ..core.data.reports import Forecast
from ..core.models.embedding_store import EmbeddingStore
from ..core.models.encoder import Description
from ..core.models.folds import Folds
from ..core.serving.predictor import Predictor
from ..core.serving.versions import Version
from ..core.store import storage
from .gate.case import Yardstick

# If the backbone has changed, the served model has to run on each of these.
MOST_WITHOUT_EMBEDDINGS = 1000


def ledger_of(dataset: Dataset, trained: str, evaluated: str, is_updated: bool) -> Ledger:
    """`is_updated` tells that the head was brought up to date, which leaves older photos' predictions as they were."""
    photos = [photo for photo in read_index(dataset.location) if photo.status == "accepted"]
    ledger = Ledger.unjudged(*zip(*((photo.id, photo.label, photo.day) for photo in photos), strict=True))
    # Releases up to 0.2.0 scored only the test split.
    has_table, classes = storage.exists(OutcomeTable.location(evaluated)), Description.load(trained).classes
    table = (
        OutcomeTable.load(evaluated) if has_table else OutcomeTable.of(Predictions.load(evaluated, dataset), classes)
    )
    row_of = {photo.id: row for row, photo in enumerate(photos)}
    rows = np.array([row_of[identity] for identity in table.ids])
    # The last name serves photos without a prediction.
    names = np.array([*classes, ""])
    predicted, suspicion, groups = np.full(len(ledger), "", names.dtype), ledger.suspicion, ledger.groups + len(rows)
    predicted[rows], suspicion[rows] = names[table.outcomes["predicted"]], table.outcomes["suspicion"]
    groups[rows] = table.groups

    is_test, folds = np.array([photo.split == "test" for photo in photos]), Folds.load(trained)
    are_folds_own = bool(folds and folds.is_of_the_model and not is_updated)
    return replace(
        ledger,
        predicted=predicted,
        suspicion=suspicion,
        groups=groups,
        is_test=is_test,
        is_own=(predicted != "") & (is_test | are_folds_own),
        is_leaked=is_test & np.isin(groups, groups[~is_test]),
    )


class Witness:
    """A model that answers for photos which it has not seen. `names` gives today's name for each of its classes."""

    def __init__(self, saved_model: str, names: Mapping[str, str], dataset: Dataset, store: EmbeddingStore) -> None:
        self._predictor, self._dataset, self._store = Predictor(saved_model), dataset, store
        self._model = self._predictor.trained
        self._classes = [names.get(name, name) for name in self._model.classes]
        self.live_classes = sorted({names.get(name, name) for name in self._model.live_classes} - {""})

    def answers(self, photos: Ledger, examples: list[Example], exact: bool = False) -> Ledger:
        """`examples` holds at least these photos. Those that it was fitted on get no row."""
        unseen = [example for example in examples if example.id not in self._model.seen]
        by_id = dict(zip(short_ids(example.id for example in unseen).tolist(), unseen, strict=True))
        photos = photos[np.isin(photos.ids, np.array([*by_id], np.uint64))]
        photos = photos[np.argsort(photos.ids)]
        asked, encoder = [by_id[identity] for identity in photos.ids.tolist()], self._model.encoder
        parts, is_missing = [photos[np.arange(0)]], np.ones(len(asked), bool)
        for rows, features in self._store.batches(encoder, asked, exact) if asked and encoder.is_current else ():
            parts.append(photos[rows].answered(np.exp(self._model.log_probabilities(features)), self._classes))
            is_missing[rows] = False
        if len(rows := np.flatnonzero(is_missing)[:MOST_WITHOUT_EMBEDDINGS]):
            found = self._predictor.probabilities_of_records([asked[row] for row in rows], self._dataset)
            parts.append(photos[rows].answered(found, self._classes))
        return Ledger.joined(parts)

    def on_new_photos(self, ours: Ledger, ledger: Ledger) -> Ledger:
        is_new = ~np.isin(ours.ids, ledger.ids)
        splits = SPLITS if is_new.any() else ()
        return self.answers(ours[is_new], [example for split in splits for example in self._dataset.examples(split)])

    def without_ledger(self, version: Version, ours: Ledger) -> Yardstick:
        """Releases up to 0.2.0 kept none. The model knows its photos, and their labels have to be taken as they are."""
        seen = sorted(self._model.seen)
        unknown = Ledger.unjudged(seen, ["unknown"] * len(seen), [""] * len(seen))
        fitted = ours.beside(unknown)[0]
        fitted = replace(fitted, predicted=np.full(len(fitted), ""), is_own=np.zeros(len(fitted), bool))
        tested = self.answers(ours[ours.is_test & (ours.days <= version.data_day)], self._dataset.examples("test"))
        ledger = Ledger.joined([fitted, tested, unknown[~np.isin(unknown.ids, ours.ids)]])
        return Yardstick(version.number, version.accuracy, self.live_classes, ledger)


def forecast(version: Version, answers: Ledger, classes: list[str]) -> Forecast | None:
    """On photos of days after its own, of classes that it knows. None without any."""
    later = answers[(answers.days > version.data_day) & np.isin(answers.labels, classes)]
    if not (version.data_day and len(later)):
        return None
    return Forecast(version=version.number, photos=len(later), accuracy=float(later.is_right.mean()))
