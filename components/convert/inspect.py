"""Checks one photo by decoding it, and gives the bytes to store and a summary."""

import calendar
import re
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import Image

from ..core.data.records import THUMBNAIL_SIDE
from ..core.photos.decode import BadPhoto, Decoded, decode, is_oversized, passes_through
from ..core.photos.picture import EXIF_IN_JPEG, JPEG_REDUCTIONS
from ..core.photos.pixels import encoded

LOSSLESS = ("PNG", "GIF", "BMP", "TIFF")
LONGEST_JPEG_SIDE = 65_500
GREY = np.array([0.299, 0.587, 0.114], np.float32)
TIME_BYTES = 4096
_EXIF_TIME = re.compile(rb"(20\d\d):(0[1-9]|1[0-2]):(\d\d) (\d\d):(\d\d):(\d\d)\0")


class Inspected(NamedTuple):
    image: bytes
    height: int
    width: int
    moments: bytes
    thumbnail: bytes
    taken: int


def inspect(data: bytes, decoded_side: int, exact: bool = False) -> Inspected:
    """Raises `BadPhoto`. A sound JPEG of moderate size is kept as it is.

    `exact` stores any other photo without loss, so that scoring its record is scoring what a server would see.
    """
    try:
        decoded, taken = passes_through(data), _taken(data)
        if decoded is None:
            decoded = decode(data, decoded_side)
            data = _encode(decoded, exact)
        return Inspected(data, decoded.height, decoded.width, _moments(decoded.pixels), _thumbnail(decoded), taken)
    except (BadPhoto, MemoryError):
        raise
    except Exception as error:  # One odd file must not end the run.
        raise BadPhoto(f"it could not be converted ({type(error).__name__}: {error})") from error


def _taken(data: bytes) -> int:
    """The earliest time in the EXIF data, since a later one is that of an edit. Parsing it all would take longer."""
    marker, _, reach = EXIF_IN_JPEG
    start = data.find(marker, 0, reach)
    times = _EXIF_TIME.findall(data, start, start + TIME_BYTES) if start >= 0 else []
    return calendar.timegm(tuple(map(int, min(times)))) if times else 0


def _encode(decoded: Decoded, exact: bool) -> bytes:
    fits_jpeg = max(decoded.pixels.shape) <= LONGEST_JPEG_SIDE
    if exact or not fits_jpeg or (decoded.format in LOSSLESS and not is_oversized(decoded.height, decoded.width)):
        return encoded(decoded.pixels, "PNG", compress_level=1)
    return simplejpeg.encode_jpeg(np.ascontiguousarray(decoded.pixels), quality=95, colorsubsampling="444")


def _moments(pixels: np.ndarray) -> bytes:
    step = max(1, min(pixels.shape[:2]) // 32)
    sample = pixels[step // 2 :: step, step // 2 :: step].astype(np.float32).reshape(-1, 3)
    average = np.full(len(sample), 1 / len(sample), np.float32)
    return (average @ sample / 255).tobytes() + (average @ np.square(sample) / 255**2).tobytes()


def _thumbnail(decoded: Decoded) -> bytes:
    """Covers exactly the photo, although the last row and column of a reduced copy can lie partly outside it."""
    rows, columns = decoded.pixels.shape[:2]
    is_turned = (rows - columns) * (decoded.height - decoded.width) < 0
    height, width = (decoded.width, decoded.height) if is_turned else (decoded.height, decoded.width)
    factor = next(factor for factor in JPEG_REDUCTIONS if max(height, width) <= factor * max(rows, columns))
    box = (0, 0, min(columns, width / factor), min(rows, height / factor))
    grey = Image.frombuffer("L", (columns, rows), (decoded.pixels @ GREY + 0.5).astype(np.uint8))
    return grey.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR, box).tobytes()
