"""What one training works on, and what comes of it."""

from typing import NamedTuple

import numpy as np

from ..core.data.dataset import Dataset, Example
from ..core.data.reports import Choice, Stage, TrainReport
from ..core.models.catalog import describe
from ..core.models.embedder import Embedder
from ..core.models.embedding_store import gathered
from ..core.models.encoder import Encoder
from ..core.models.folds import Folds
from ..core.models.method import Method
from ..core.models.radial import Radial
from ..core.models.trained import Head
from ..core.runtime.cluster import Cluster
from .probe import Labelled


class Earlier(NamedTuple):
    """A finished training with the same settings."""

    dataset: Dataset
    trained: str
    report: TrainReport


class Start(NamedTuple):
    encoder: Encoder
    seen: frozenset[str] = frozenset()
    """The photos that the encoder's weights were trained on."""
    earlier: Earlier | None = None
    """A training whose head is updated if that is sound, which is much quicker than fitting anew."""
    choice: Choice | None = None
    """How an earlier day chose the encoder's views."""


class Job(NamedTuple):
    dataset: Dataset
    embedder: Embedder
    encoder: Encoder
    method: Method
    cluster: Cluster
    output: str
    classes: list[str]
    """The classes that have photos. A label is a position here."""
    train: list[Example]
    held_out: list[Example]
    offsets: np.ndarray
    """Added to the logits while fitting, so that the model favours common classes that much less."""

    def labels(self, examples: list[Example]) -> np.ndarray:
        position = {name: at for at, name in enumerate(self.classes)}
        return np.array([position[example.label] for example in examples], np.int32)

    def features(self) -> np.ndarray:
        """The embeddings of `train`, and then of `held_out`, as the network that Keras trains gives them."""
        examples, backbone = self.train + self.held_out, describe(self.encoder.backbone)
        batches = self.embedder.batches(self.encoder, examples, exact=False)
        return gathered(
            batches, len(examples), lambda rows: rows[:, : backbone.width] if backbone.pools_patches else rows
        )

    def divided(self, features: np.ndarray) -> tuple[Labelled, Labelled]:
        train, held_out = np.split(features, [len(self.train)])
        return Labelled(train, self.labels(self.train)), Labelled(held_out, self.labels(self.held_out))


class Fitted(NamedTuple):
    head: Head
    stages: dict[str, Stage]
    held_out: Labelled | None = None
    """The embeddings that chose the head, if it was fitted on embeddings."""
    tensors: dict[str, np.ndarray] | None = None
    """The backbone's weights, if they have changed."""
    radial: Radial | None = None
    folds: Folds | None = None
    """Set if the head is calibrated already, by cross-validation."""
