"""What a model says of the test photos. Evaluation writes it, and the steps after it read it."""

from typing import NamedTuple

import numpy as np

from ..store import formats
from .dataset import Dataset, Example
from .ids import pack_ids, unpack_ids


class Predictions(NamedTuple):
    examples: list[Example]
    log_probabilities: np.ndarray

    @classmethod
    def load(cls, evaluated: str, dataset: Dataset) -> "Predictions":
        arrays = formats.read_arrays(f"{evaluated}/predictions.npz")
        examples = {example.id: example for example in dataset.examples("test")}
        return cls([examples[identity] for identity in unpack_ids(arrays["ids"])], arrays["log_probabilities"])

    def save(self, evaluated: str) -> None:
        ids = pack_ids([example.id for example in self.examples])
        formats.write_arrays(f"{evaluated}/predictions.npz", {"ids": ids, "log_probabilities": self.log_probabilities})
