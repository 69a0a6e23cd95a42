"""Which way of training the settings ask for. Imports nothing heavy."""

from typing import Literal, NamedTuple

from ..runtime.cluster import find_cluster
from ..settings import AugmentSettings, TrainSettings
from .catalog import ModelSettings
from .encoder import Encoder

# No mirroring: it would make classes such as "b" and "d", or "left" and "right", impossible to learn.
DEFAULT_AUGMENTATION = AugmentSettings(crop=0.5, contrast=0.2, brightness=0.1)
Recipe = Literal["kernel", "probe", "head", "augmented", "fine_tune", "scratch"]
# Per recipe, the splits that the backbone embeds as it comes: exactly, and roughly.
EMBEDDED_SPLITS: dict[Recipe, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "kernel": (("test",), ("train", "eval")),
    "probe": (("test",), ("train", "eval")),
    "head": (("test",), ("train", "eval")),
    "augmented": (("test", "eval"), ("train",)),
    "fine_tune": ((), ("train", "eval", "test")),
    "scratch": ((), ()),
}


class Method(NamedTuple):
    model: ModelSettings
    train: TrainSettings
    augment: AugmentSettings | None

    @property
    def augmentation(self) -> AugmentSettings:
        return self.augment or (AugmentSettings() if self.train.mode == "frozen" else DEFAULT_AUGMENTATION)

    @property
    def has_plain_head(self) -> bool:
        return not (self.model.hidden or self.model.dropout or self.model.l1)

    @property
    def recipe(self) -> Recipe:
        train, place = self.train, find_cluster(self.train)
        if train.mode != "frozen":
            return train.mode
        if self.augmentation != AugmentSettings():
            return "augmented"
        has_servers = train.parameter_servers or (place and place.has_servers)
        takes_steps = train.optimizer != "auto" or train.learning_rate or train.max_steps or train.callbacks
        if takes_steps or has_servers or not self.has_plain_head:
            return "head"
        return "kernel" if self.model.l2 is None else "probe"

    def has_to_choose(self, encoder: Encoder) -> bool:
        """Whether training must first find out which views are worth embedding."""
        return self.train.effort == "thorough" and not encoder.chosen
