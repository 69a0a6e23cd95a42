"""Runs an encoder the quickest way that this machine has."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..photos.pixels import centre, standardize
from ..runtime import frameworks
from ..runtime.devices import current_device, may_have_accelerator
from ..runtime.parallel import cores
from .catalog import BACKBONES
from .encoder import Encoder
from .weights import load_tensors

# A small batch stays in a CPU's cache; an accelerator needs a large one.
CPU_BATCH, ACCELERATOR_BATCH = 8, 128


class Forward(NamedTuple):
    features: Callable[[np.ndarray], np.ndarray]
    """Takes up to `batch_size` photos on their canvas."""
    batch_size: int
    on_cpu: bool


def runs_on_openvino(encoder: Encoder) -> bool:
    return encoder.backbone in BACKBONES and (not may_have_accelerator() or current_device().kind == "cpu")


def needs_no_keras(backbone: str, device: str) -> bool:
    """Whether it is known to embed on OpenVINO, without importing a backend to ask."""
    return backbone in BACKBONES and device in ("auto", "cpu") and not may_have_accelerator()


def forward_of(encoder: Encoder, exact: bool) -> Forward:
    if not runs_on_openvino(encoder):
        return _on_keras(encoder)
    from .on_openvino import Network

    network = Network(encoder.backbone, load_tensors(encoder.backbone, encoder.weights), encoder.picture, exact)
    return Forward(lambda photos: network(centre(photos, encoder.picture.geometry.size)), 16 * cores(), True)


@functools.lru_cache(1)
def _on_keras(encoder: Encoder) -> Forward:
    keras, device, picture = frameworks.keras(), current_device(), encoder.picture
    pixels = keras.Input((picture.geometry.canvas, picture.geometry.canvas, 3), dtype="uint8")
    middle = keras.ops.cast(centre(pixels, picture.geometry.size), "float32")
    images = standardize(middle, picture.mean, picture.std, keras.ops)
    model = keras.Model(pixels, encoder.build()(images))
    # On a CPU, XLA runs convolutions 15 times slower than TensorFlow's own kernels.
    model.jit_compile = device.backend == "JAX" or device.kind != "cpu"
    size = CPU_BATCH if device.kind == "cpu" else ACCELERATOR_BATCH

    def features(photos: np.ndarray) -> np.ndarray:
        # The last batch is filled up, so that one compiled shape serves all.
        full = np.resize(photos, (size, *photos.shape[1:])) if len(photos) < size else photos
        return model.predict_on_batch(full)[: len(photos)]

    return Forward(features, size, device.kind == "cpu")
