"""Everything that decides a photo's embedding: the preprocessing, the backbone and its weights."""

from typing import Any

from ..photos.picture import Picture
from ..runtime import frameworks
from ..settings import Settings
from ..store.code_versions import code_tag
from ..store.digests import digest
from .weights import load_tensors

FEATURE_CODE = ("decode", "embed")


class Encoder(Settings):
    backbone: str
    weights: str | None
    weights_identity: str
    picture: Picture
    code: str = ""
    """The versions of the code that turned photos into features."""

    @property
    def key(self) -> str:
        return digest(self.backbone, self.weights_identity + self.code, self.picture)

    @property
    def is_current(self) -> bool:
        """Whether this release computes the features that its head was fitted on. Its SavedModel always does."""
        return self.code == code_tag(*FEATURE_CODE)

    def build(self) -> Any:
        """The backbone as a Keras model, for inference."""
        keras = frameworks.keras()
        from .backbones import build_backbone

        # A user's own model may draw its weights at random, and every process must draw the same.
        keras.utils.set_random_seed(0)
        return build_backbone(
            self.backbone, self.picture.geometry.size, load_tensors(self.backbone, self.weights)
        ).model
