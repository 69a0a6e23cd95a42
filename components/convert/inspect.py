"""Checks one photo by decoding it, and gives the bytes to store and a summary."""

import io
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import Image

from ..photos.decode import Decoded, decode, is_oversized, passes_through
from ..records import THUMBNAIL_SIDE

LOSSLESS = ("PNG", "GIF", "BMP", "TIFF")


class Inspected(NamedTuple):
    image: bytes
    height: int
    width: int
    moments: bytes
    thumbnail: bytes


def inspect(data: bytes, decoded_side: int, exact: bool = False) -> Inspected:
    """Raises `BadPhoto`. A sound JPEG of moderate size is kept as it is.

    `exact` stores any other photo without loss, so that scoring its record is scoring what a server would see.
    """
    decoded = passes_through(data)
    if decoded is None:
        decoded = decode(data, decoded_side)
        data = _encode(decoded, exact)
    return Inspected(data, decoded.height, decoded.width, _moments(decoded.pixels), _thumbnail(decoded.pixels))


def _encode(decoded: Decoded, exact: bool) -> bytes:
    if exact or (decoded.format in LOSSLESS and not is_oversized(decoded.height, decoded.width)):
        buffer = io.BytesIO()
        Image.fromarray(decoded.pixels).save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()
    return simplejpeg.encode_jpeg(np.ascontiguousarray(decoded.pixels), quality=95, colorsubsampling="444")


def _moments(pixels: np.ndarray) -> bytes:
    step = max(1, min(pixels.shape[:2]) // 32)
    sample = pixels[step // 2 :: step, step // 2 :: step].astype(np.float32).reshape(-1, 3)
    average = np.full(len(sample), 1 / len(sample), np.float32)
    return (average @ sample / 255).tobytes() + (average @ np.square(sample) / 255**2).tobytes()


def _thumbnail(pixels: np.ndarray) -> bytes:
    grey = Image.fromarray(pixels).convert("L")
    return grey.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR).tobytes()
