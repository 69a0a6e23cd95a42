"""A trained model as it is stored: small files that any backend, or NumPy alone, can use."""

from typing import Any, NamedTuple

import numpy as np

from ..store import formats
from .encoder import TUNED_BACKBONE, Description, Encoder
from .radial import Radial

# The logit of a class that keeps its id but has no photos any more.
NEVER = -1e4
# Kernel and bias of each dense layer.
Head = list[tuple[np.ndarray, np.ndarray]]


def apply_head(head: Head, features: Any, ops: Any = np) -> Any:
    for kernel, bias in head[:-1]:
        features = ops.maximum(features @ kernel + bias, 0)
    return features @ head[-1][0] + head[-1][1]


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


class TrainedModel(NamedTuple):
    encoder: Encoder
    classes: list[str]
    head: Head
    """Gives calibrated logits, one per class."""
    seen: set[str]
    """Ids of the photos that fitted or chose it. It must never be scored on these."""
    radial: Radial | None = None
    """Adds to the head's logits."""

    @property
    def width(self) -> int:
        """How many of an embedding's features it reads."""
        return len(self.head[0][0])

    @property
    def live_classes(self) -> set[str]:
        return {name for name, bias in zip(self.classes, self.head[-1][1], strict=True) if bias != NEVER}

    def logits(self, features: Any, ops: Any = np) -> Any:
        logits = apply_head(self.head, features, ops)
        return logits + self.radial.logits(features, ops) if self.radial else logits

    def log_probabilities(self, features: np.ndarray) -> np.ndarray:
        return log_softmax(self.logits(features[:, : self.width]))

    def save(self, folder: str) -> None:
        is_tuned = self.encoder.weights == f"{folder}/{TUNED_BACKBONE}"
        encoder = self.encoder.model_dump() | ({"weights": TUNED_BACKBONE} if is_tuned else {})
        layers = self.radial._asdict() if self.radial else {}
        for number, (kernel, bias) in enumerate(self.head):
            layers |= {f"kernel{number}": kernel, f"bias{number}": bias}
        formats.write_arrays(f"{folder}/head.npz", layers)
        formats.write_arrays(f"{folder}/seen.npz", {"ids": formats.pack_ids(sorted(self.seen))})
        formats.write_document(f"{folder}/model.json", {"classes": self.classes, "encoder": encoder})

    @classmethod
    def load(cls, folder: str) -> "TrainedModel":
        stored = Description.load(folder)
        layers = formats.read_arrays(f"{folder}/head.npz")
        radial = Radial(*map(layers.pop, Radial._fields)) if "centres" in layers else None
        head = [(layers[f"kernel{number}"], layers[f"bias{number}"]) for number in range(len(layers) // 2)]
        seen = set(formats.unpack_ids(formats.read_arrays(f"{folder}/seen.npz")["ids"]))
        return cls(stored.encoder, stored.classes, head, seen, radial)
