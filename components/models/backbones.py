"""Builds a backbone: standardised images in, one feature vector per image out."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import keras
import numpy as np

from ..errors import InputError
from ..user_code import load_named
from . import convnets
from .dinov2 import dinov2_small
from .layers import Layers, Tensor

ARCHITECTURES: dict[str, Callable[[Layers, Tensor], Tensor]] = {
    "dinov2_small": dinov2_small,
    "mobilenet_v2": convnets.mobilenet_v2,
    "efficientnet_b0": partial(convnets.efficientnet, width=1.0, depth=1.0),
    "efficientnet_b1": partial(convnets.efficientnet, width=1.0, depth=1.1),
    "efficientnet_b2": partial(convnets.efficientnet, width=1.1, depth=1.2),
    "efficientnet_b3": partial(convnets.efficientnet, width=1.2, depth=1.4),
    "efficientnet_b4": partial(convnets.efficientnet, width=1.4, depth=1.8),
    "resnet_18": partial(convnets.resnet, stages=(2, 2, 2, 2), bottleneck=False),
    "resnet_50": partial(convnets.resnet, stages=(3, 4, 6, 3), bottleneck=True),
    "small_cnn": convnets.small_cnn,
}


class BuiltBackbone(NamedTuple):
    model: keras.Model
    current_tensors: Callable[[], dict[str, np.ndarray]]


def build_backbone(name: str, size: int, tensors: Mapping[str, np.ndarray] | None) -> BuiltBackbone:
    images = keras.Input((size, size, 3))
    if name in ARCHITECTURES:
        layers = Layers(tensors)
        try:
            features = ARCHITECTURES[name](layers, images)
        except InputError as error:
            raise InputError(f"model.weights does not fit {name}: {error}") from None
        current_tensors = layers.current_tensors
    else:
        own = load_named(name)((size, size, 3))
        features = own(images)
        if tensors is not None:
            own.set_weights([tensors[str(number)] for number in range(len(tensors))])

        def current_tensors() -> dict[str, np.ndarray]:
            return {str(number): np.array(value, order="C") for number, value in enumerate(own.get_weights())}

    if len(features.shape) > 2:
        features = keras.ops.mean(features, tuple(range(1, len(features.shape) - 1)))
    return BuiltBackbone(keras.Model(images, features, name="backbone"), current_tensors)
