"""Random changes to a batch of training photos, drawn per photo and computed on the device."""

from typing import Any

import keras
from keras import ops

from ..core.photos.pixels import centre
from ..core.settings import AugmentSettings

Tensor = Any


class StepSeed(keras.random.SeedGenerator):
    """Draws from a seed that came with the batch. A seed kept in a variable would repeat on every replica."""

    def __init__(self, seed: Tensor) -> None:
        self.seed = ops.cast(seed, "uint32") if keras.backend.backend() == "jax" else seed

    def next(self, ordered: bool = True) -> Tensor:
        self.seed = self.seed + 1
        return self.seed


def augment(pixels: Tensor, seed: StepSeed, size: int, settings: AugmentSettings, dtype: str) -> Tensor:
    """Canvases from 0 to 255 in, float32 squares of side `size` out. The same seed gives the same result."""
    draws = keras.random.uniform((ops.shape(pixels)[0], 10), dtype="float32", seed=seed)
    if settings.crop or settings.shift or settings.flip != "none":
        # Crop, zoom, shift and flip together are one matrix per axis, and accelerators are built for those.
        rows = _sampling(pixels.shape[1], size, draws[:, 0:4], settings, settings.flip == "both")
        columns = _sampling(pixels.shape[2], size, draws[:, 4:8], settings, settings.flip != "none")
        pixels = ops.einsum("byh,bhwc->bywc", ops.cast(rows, dtype), ops.cast(pixels, dtype))
        pixels = ops.einsum("bxw,bywc->byxc", ops.cast(columns, dtype), pixels)
    else:
        pixels = centre(pixels, size)
    pixels = ops.cast(pixels, "float32")
    signed = 2 * draws[:, :, None, None, None] - 1
    if settings.contrast:
        mean = ops.mean(pixels, (1, 2), keepdims=True)
        pixels = mean + (pixels - mean) * (1 + settings.contrast * signed[:, 8])
    if settings.brightness:
        pixels = pixels + 255 * settings.brightness * signed[:, 9]
    pixels = ops.clip(pixels, 0, 255)
    if settings.noise:
        pixels = pixels + keras.random.normal(ops.shape(pixels), 0, 255 * settings.noise, "float32", seed)
    return pixels


def _sampling(canvas: int, size: int, draws: Tensor, settings: AugmentSettings, may_flip: bool) -> Tensor:
    """Per photo, the weight of each canvas line in each output line. Beyond the edge, the edge repeats."""
    zoom, place, shift, flip = (draws[:, number, None] for number in range(4))
    window = size * (1 - (1 - settings.crop) * zoom) if settings.crop else size
    start = place * (canvas - window) if settings.crop else (canvas - size) // 2
    start = start + ops.round((2 * shift - 1) * settings.shift * size)
    along = (ops.arange(size, dtype="float32")[None] + 0.5) / size
    along = ops.where(flip < 0.5, 1 - along, along) if may_flip else along
    position = ops.clip(start + along * window - 0.5, 0, canvas - 1)
    return ops.relu(1 - ops.abs(position[..., None] - ops.arange(canvas, dtype="float32")))
