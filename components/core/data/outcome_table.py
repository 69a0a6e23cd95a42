"""A prediction for each photo, from a model that was not fitted on it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..store import formats, storage
from .photo_index import Photo, to_csv
from .predictions import NO_CLASS, Predictions, outcomes_of

COLUMNS = ("source", "label", "split", "predicted", "probability", "suspicion", "related")


class OutcomeTable(NamedTuple):
    ids: list[str]
    outcomes: np.ndarray
    """An `OUTCOME` per photo, by class id."""
    groups: np.ndarray

    @staticmethod
    def location(evaluated: str) -> str:
        return f"{evaluated}/outcomes.npz"

    @classmethod
    def of(cls, test: Predictions, classes: list[str]) -> "OutcomeTable":
        """Of the test photos, each standing alone."""
        class_id = {name: at for at, name in enumerate(classes)}
        outcomes = outcomes_of(test.log_probabilities, np.array([class_id[example.label] for example in test.examples]))
        return cls([example.id for example in test.examples], outcomes, np.arange(len(outcomes)))

    def save(self, evaluated: str) -> None:
        formats.write_arrays(self.location(evaluated), self._asdict() | {"ids": formats.pack_ids(self.ids)})

    @classmethod
    def load(cls, evaluated: str) -> "OutcomeTable":
        arrays = formats.read_arrays(cls.location(evaluated))
        return cls(formats.unpack_ids(arrays["ids"]), arrays["outcomes"], arrays["groups"])

    def write_csv(self, photos: Iterable[Photo], classes: list[str], location: str) -> None:
        """A row per accepted photo. Photos with the same number in `related` seem to show one subject."""
        cells, sizes = {}, np.bincount(self.groups)
        for identity, outcome, group in zip(self.ids, self.outcomes.tolist(), self.groups.tolist(), strict=True):
            predicted, probability, _, suspicion = outcome
            verdict = (
                ("",) * 3 if predicted == NO_CLASS else (classes[predicted], f"{probability:.6f}", f"{suspicion:.6f}")
            )
            cells[identity] = (*verdict, str(group) if sizes[group] > 1 else "")
        rows = [
            (photo.source, photo.label, photo.split, *cells.get(photo.id, ("",) * 4))
            for photo in photos
            if photo.status == "accepted"
        ]
        storage.write(location, to_csv([COLUMNS, *rows]).encode())
