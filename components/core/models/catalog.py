"""The built-in backbones, where their weights come from, and the settings that choose one. Imports nothing heavy."""

import re
from typing import Annotated, NamedTuple

from pydantic import Field, field_validator

from ..photos.picture import Geometry
from ..settings import IMPORT_PATH, Amount, Count, ImageSettings, Settings


class Backbone(NamedTuple):
    size: int = 224
    repository: str | None = None
    # Stored embeddings and trained heads are only valid for the exact weights that made them.
    revision: str | None = None
    fine_tune_rate: float = 3e-4
    patch: int = 1
    """`image.size` must be a multiple of this."""
    width: int = 0
    """How many of its features are the publisher's, if those of earlier layers follow them."""
    pools_patches: bool = False
    """Whether those further features are only for the kernel head. Other heads, and fine-tuning, do without."""


BACKBONES = {
    "dinov2_small": Backbone(
        224,
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        1e-5,
        14,
        width=384,
        pools_patches=True,
    ),
    "dinov2_base": Backbone(
        224, "facebook/dinov2-base", "f9e44c814b77203eaa57a6bdbbd535f21ede1415", 5e-6, 14, width=768, pools_patches=True
    ),
    "convnext_tiny": Backbone(
        224,
        "timm/convnext_tiny.fb_in22k",
        "342f2588bb2ea79d793d0712c9be16ec6ae0149a",
        5e-5,
        32,
        width=768,
        pools_patches=True,
    ),
    "mobilenet_v2": Backbone(
        224, "timm/mobilenetv2_100.ra_in1k", "5afa12513b048c79b9147a5d210e9bdc50035481", width=1280
    ),
    "efficientnet_b0": Backbone(
        224, "timm/efficientnet_b0.ra_in1k", "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a", width=1280
    ),
    "efficientnet_b1": Backbone(
        240, "timm/efficientnet_b1.ft_in1k", "1d6ddfd0ad535646fdb05bc3834913d93816152e", width=1280
    ),
    "efficientnet_b2": Backbone(
        256, "timm/efficientnet_b2.ra_in1k", "3577c4a7d84723645311bb5a9e5086f1b62ec8e2", width=1408
    ),
    "efficientnet_b3": Backbone(
        288, "timm/efficientnet_b3.ra2_in1k", "0366a75518620e0f2077789202073759f2d61393", width=1536
    ),
    "efficientnet_b4": Backbone(
        320, "timm/efficientnet_b4.ra2_in1k", "442c00e15609ff467772913d230768706a406aca", width=1792
    ),
    "resnet_18": Backbone(224, "timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"),
    "resnet_50": Backbone(224, "timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef"),
    "small_cnn": Backbone(64),
}


def describe(name: str) -> Backbone:
    """A built-in backbone's entry, or the defaults for a user's own model."""
    return BACKBONES.get(name, Backbone())


class ModelSettings(Settings):
    backbone: str = "dinov2_small"
    """A built-in backbone, or `module:function` for your own Keras model."""
    weights: str | None = None
    """A `.safetensors` file, or a folder with `model.safetensors`. Default: download from Hugging Face."""
    hidden: tuple[Count, ...] = ()
    """Widths of the head's hidden layers. Default: none."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """Dropout before the head's last layer."""
    l1: Amount = 0.0
    """L1 penalty on the head's kernels."""
    l2: Amount | None = None
    """L2 penalty on the head's kernels. On its own, it gives a frozen backbone a logistic regression."""

    @field_validator("backbone")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in BACKBONES and not re.match(IMPORT_PATH, name):
            raise ValueError("unknown backbone", list(BACKBONES))
        return name

    def geometry(self, image: ImageSettings) -> Geometry:
        size = image.size or describe(self.backbone).size
        return Geometry(size=size, canvas=image.canvas or size, resize=image.resize)
