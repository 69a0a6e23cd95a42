"""Runs an encoder the quickest way that this machine has."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..photos.pixels import centre, standardize
from ..runtime import frameworks
from ..runtime.cluster import Cluster
from ..runtime.devices import Device, choose_backend, claim_device, current_device, may_have_accelerator
from ..runtime.parallel import cores
from ..settings import TrainSettings
from .catalog import BACKBONES
from .encoder import Encoder
from .views import View, joined

# A small batch stays in a CPU's cache; an accelerator needs a large one.
CPU_BATCH, ACCELERATOR_BATCH = 8, 128
Features = Callable[[np.ndarray], np.ndarray]


class Forward(NamedTuple):
    features: Features
    """Takes up to `batch_size` photos on their canvas."""
    batch_size: int
    on_cpu: bool


def runs_on_openvino(encoder: Encoder) -> bool:
    return encoder.backbone in BACKBONES and (not may_have_accelerator() or current_device().kind == "cpu")


def claim_for_embedding(encoder: Encoder, settings: TrainSettings, cluster: Cluster) -> Device:
    """Where it is known to embed on OpenVINO, no backend is imported to ask."""
    if choose_backend(settings) == "jax":
        # JAX would take most of a GPU, on which another run may be about to train.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if encoder.backbone in BACKBONES and settings.device in ("auto", "cpu") and not may_have_accelerator():
        return Device("OpenVINO", "cpu", "CPU", 1)
    return claim_device(settings, cluster)


def forward_of(encoder: Encoder, exact: bool) -> Forward:
    if not runs_on_openvino(encoder):
        return _on_keras(encoder)
    from .on_openvino import Network

    networks = [Network(view, encoder.picture, exact) for view in encoder.views]
    return Forward(_through(encoder, networks), 16 * cores(), True)


def _through(encoder: Encoder, backbones: Sequence[Features]) -> Features:
    """`backbones` has one for each view."""
    views, size = encoder.views, encoder.picture.geometry.size

    def features(photos: np.ndarray) -> np.ndarray:
        each = [view.features(backbone, centre(photos, size)) for view, backbone in zip(views, backbones, strict=True)]
        return joined(views, each, np.concatenate)

    return features


@functools.lru_cache(1)
def _on_keras(encoder: Encoder) -> Forward:
    keras, device, picture = frameworks.keras(), current_device(), encoder.picture
    size = CPU_BATCH if device.kind == "cpu" else ACCELERATOR_BATCH

    def backbone(view: View) -> Features:
        pixels = keras.Input((picture.geometry.size, picture.geometry.size, 3), dtype="uint8")
        images = standardize(keras.ops.cast(pixels, "float32"), picture.mean, picture.std, keras.ops)
        model = keras.Model(pixels, encoder.build(view)(images))
        # On a CPU, XLA runs convolutions 15 times slower than TensorFlow's own kernels.
        model.jit_compile = device.backend == "JAX" or device.kind != "cpu"

        def features(photos: np.ndarray) -> np.ndarray:
            # The last batch is filled up, so that one compiled shape serves all.
            full = np.resize(photos, (size, *photos.shape[1:])) if len(photos) < size else photos
            return model.predict_on_batch(full)[: len(photos)]

        return features

    return Forward(_through(encoder, [backbone(view) for view in encoder.views]), size, device.kind == "cpu")
