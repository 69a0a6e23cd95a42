"""A photo as the square of pixels that training reads. `graph.py` does the same in TensorFlow."""

import io
from typing import Any

import numpy as np
from PIL import Image

from .decode import decode
from .picture import Geometry


def on_canvas(data: bytes, geometry: Geometry) -> np.ndarray:
    return fitted(decode(data, geometry.decoded_side).pixels, geometry)


def fitted(pixels: np.ndarray, geometry: Geometry) -> np.ndarray:
    (height, width), side = pixels.shape[:2], geometry.canvas
    if geometry.resize == "crop":
        pixels = centre(pixels, min(height, width))
    if geometry.resize != "pad":
        return _resize(pixels, side, side)
    height, width = (max(1, length * side // max(height, width)) for length in (height, width))
    top, left = (side - height) // 2, (side - width) // 2
    canvas = np.zeros((side, side, 3), np.uint8)
    canvas[top : top + height, left : left + width] = _resize(pixels, height, width)
    return canvas


def encoded(image: np.ndarray | Image.Image, kind: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(buffer, kind, **options)
    return buffer.getvalue()


def centre(pixels: Any, side: int) -> Any:
    """The middle square of one photo or of a batch, as an array or a tensor."""
    top, left = (pixels.shape[-3] - side) // 2, (pixels.shape[-2] - side) // 2
    return pixels[..., top : top + side, left : left + side, :] if pixels.shape[-3:-1] != (side, side) else pixels


def _resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    # One axis at a time, because Pillow rounds in between and would choose the order by itself.
    image = Image.fromarray(pixels).resize((pixels.shape[1], height), Image.Resampling.BILINEAR)
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))


def standardize(pixels: Any, mean: Any, std: Any, ops: Any) -> Any:
    """Float `pixels` run from 0 to 255, `mean` and `std` from 0 to 1. Without those, each photo gives its own.

    `ops` is any NumPy-like namespace, so that training and the served graph share this code.
    """
    if mean is None:
        centred = pixels - ops.mean(pixels, axis=(1, 2, 3), keepdims=True)
        return centred / ops.sqrt(ops.mean(centred * centred, axis=(1, 2, 3), keepdims=True) + np.ones(1, np.float32))
    if isinstance(mean, tuple):
        mean, std = np.array(mean, np.float32), np.array(std, np.float32)
    return (pixels - mean * 255) * (1 / (std * 255))
