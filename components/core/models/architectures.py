"""The built-in backbones by name: standardised images in, one feature vector per image out."""

from collections.abc import Callable
from functools import partial

from ..runtime.errors import InputError
from . import convnets
from .convnext import convnext_tiny
from .dinov2 import dinov2
from .layers import Layers, Tensor, WrongWeights
from .views import View

_efficientnet = partial(convnets.inverted_residual_net, is_efficientnet=True)
ARCHITECTURES: dict[str, Callable[[Layers, Tensor], Tensor]] = {
    "dinov2_small": partial(dinov2, width=384),
    "dinov2_base": partial(dinov2, width=768),
    "convnext_tiny": convnext_tiny,
    "mobilenet_v2": partial(convnets.inverted_residual_net, is_efficientnet=False, width=1, depth=1),
    "efficientnet_b0": partial(_efficientnet, width=1.0, depth=1.0),
    "efficientnet_b1": partial(_efficientnet, width=1.0, depth=1.1),
    "efficientnet_b2": partial(_efficientnet, width=1.1, depth=1.2),
    "efficientnet_b3": partial(_efficientnet, width=1.2, depth=1.4),
    "efficientnet_b4": partial(_efficientnet, width=1.4, depth=1.8),
    "resnet_18": partial(convnets.resnet, stages=(2, 2, 2, 2), bottleneck=False),
    "resnet_50": partial(convnets.resnet, stages=(3, 4, 6, 3), bottleneck=True),
    "small_cnn": convnets.small_cnn,
}


def apply_architecture(name: str, layers: Layers, images: Tensor, view: View | None = None) -> Tensor:
    height, width = layers.sides(images)
    if view and (view.height, view.width) != (height, width):
        images = layers.shrink(images, (height // view.height, width // view.width))
    try:
        return ARCHITECTURES[name](layers, images)
    except WrongWeights as error:
        raise InputError(f"model.weights does not fit {name}: {error}") from None
