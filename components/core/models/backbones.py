"""Builds a backbone as a Keras model: a built-in one, or the user's own."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import keras
import numpy as np

from ..runtime.user_code import load_named
from .architectures import apply_architecture
from .catalog import BACKBONES
from .on_keras import KerasLayers


class BuiltBackbone(NamedTuple):
    model: keras.Model
    current_tensors: Callable[[], dict[str, np.ndarray]]


def build_backbone(name: str, size: int, tensors: Mapping[str, np.ndarray] | None) -> BuiltBackbone:
    images = keras.Input((size, size, 3))
    if name in BACKBONES:
        layers = KerasLayers(tensors)
        features, current_tensors = apply_architecture(name, layers, images), layers.current_tensors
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
