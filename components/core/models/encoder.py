"""Everything that decides a photo's embedding: the preprocessing, the backbone and its weights."""

from typing import Any

from ..photos.picture import Picture
from ..runtime import frameworks
from ..settings import Settings
from ..store import formats, locations
from ..store.keys import code_tag, digest
from .catalog import describe
from .views import View
from .weights import load_tensors

FEATURE_CODE = ("decode", "embed")
TRAINED_FILES, TUNED_BACKBONE = ("model.json", "head.npz", "seen.npz"), "backbone.safetensors"


class Encoder(Settings):
    backbone: str
    weights: str | None
    weights_identity: str
    picture: Picture
    code: str = ""
    """The versions of the code that turned photos into features."""
    chosen: tuple[View, ...] = ()
    """The views that `train.effort=thorough` found best."""

    @property
    def views(self) -> tuple[View, ...]:
        size, named = self.picture.geometry.size, self.model_dump(include={"backbone", "weights", "weights_identity"})
        return self.chosen or (View(**named, height=size, width=size),)

    @property
    def key(self) -> str:
        read_out = "-patches" if describe(self.backbone).pools_patches else ""
        chosen = [view.model_dump(exclude={"weights"}) for view in self.chosen]
        return digest(self.backbone, self.weights_identity + self.code + read_out, self.picture, *chosen)

    @property
    def is_current(self) -> bool:
        """Whether this release computes the features that its head was fitted on. Its SavedModel always does."""
        return self.code == code_tag(*FEATURE_CODE)

    def __hash__(self) -> int:
        return hash(self.key)

    def through(self, *views: View) -> "Encoder":
        return self.model_copy(update={"chosen": views})

    def build(self, view: View) -> Any:
        """One of its backbones as a Keras model, for inference."""
        keras = frameworks.keras()
        from .on_keras import build_backbone

        # A user's own model may draw its weights at random, and every process must draw the same.
        keras.utils.set_random_seed(0)
        tensors = load_tensors(view.backbone, view.weights)
        return build_backbone(view.backbone, self.picture.geometry.size, tensors, view).model


class Description(Settings):
    """The part of a trained model that can be read without NumPy."""

    classes: list[str]
    encoder: Encoder

    @classmethod
    def load(cls, folder: str) -> "Description":
        stored = cls.model_validate(formats.read_document(f"{folder}/model.json"))
        if stored.encoder.weights != TUNED_BACKBONE:
            return stored
        weights = locations.absolute(TUNED_BACKBONE, folder)
        return cls(classes=stored.classes, encoder=stored.encoder.model_copy(update={"weights": weights}))
