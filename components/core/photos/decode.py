"""Decodes any supported file into upright 8-bit RGB. The format comes from the bytes, never the name."""

import fcntl
import functools
import io
import os
import re
import struct
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError

from . import picture

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")
HEAD_BYTES = 512
_SIGNATURE = re.compile(rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP|GIF8|BM|(II|MM)([*+]\0|\0[*+])|....ftyp", re.DOTALL)
# All of a JPEG is read at any reduction, so checking one needs only enough pixels for its summary.
CHECK_SIDE = 28
_DAMAGE_WARNINGS = ("premature end", "bad huffman", "bad arithmetic", "instead of rst")
_EXIF = {b"\xff\xd8": picture.EXIF_IN_JPEG, b"\x89PNG": picture.EXIF_IN_PNG, b"RIFF": picture.EXIF_IN_WEBP}
_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# A huge photo takes gigabytes to decode, so only one is decoded at a time however many cores there are.
_HUGE_PIXELS = 50_000_000


class BadPhoto(Exception):
    """The message is the reason that the user reads."""


class NotAPhoto(BadPhoto):
    pass


class Decoded(NamedTuple):
    pixels: np.ndarray
    format: str
    height: int
    width: int
    """Height and width before any reduction or rotation."""
    is_plain_jpeg: bool
    """Upright, RGB or grey, and free of anything that a decoder warns of."""


def decode(data: bytes, least_side: int) -> Decoded:
    """Decode all of a file, reducing it by up to 8 while its short side stays at least `least_side`."""
    if not data:
        raise BadPhoto("the file is empty")
    if problem := picture.size_problem(len(data)):
        raise BadPhoto(problem)
    turn = _TRANSPOSES.get(orientation(data))
    decoded = (data.startswith(b"\xff\xd8\xff") and _decode_jpeg(data, least_side)) or _decode_any(data, least_side)
    if turn is None:
        return decoded
    return decoded._replace(pixels=np.asarray(Image.fromarray(decoded.pixels).transpose(turn)), is_plain_jpeg=False)


def passes_through(data: bytes) -> Decoded | None:
    """A small copy of a plain JPEG of moderate size, which needs no re-encoding. None for any other file."""
    try:
        if is_oversized(*simplejpeg.decode_jpeg_header(data)[:2]):
            return None
    except (ValueError, KeyError):
        return None
    decoded = decode(data, CHECK_SIDE)
    return decoded if decoded.is_plain_jpeg else None


def _room_for(height: int, width: int) -> AbstractContextManager[None]:
    if height * width > picture.MAX_PIXELS:
        raise BadPhoto(f"it has {width:,} x {height:,} pixels; the limit is {picture.MAX_PIXELS // 10**6} megapixels")
    if max(height, width) > picture.MAX_SIDE:
        raise BadPhoto(f"it has {width:,} x {height:,} pixels; the limit is {picture.MAX_SIDE:,} on a side")
    return _alone() if height * width > _HUGE_PIXELS else nullcontext()


@contextmanager
def _alone() -> Iterator[None]:
    """Among this machine's threads and processes."""
    folder = os.open(tempfile.gettempdir(), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def _decode_jpeg(data: bytes, least_side: int) -> Decoded | None:
    """The fast path. None leaves a JPEG that is unusual, but perhaps sound, to Pillow."""
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        factor = picture.reduction(height, width, least_side)
        with _room_for(height, width):
            space = "CMYK" if colours in ("CMYK", "YCCK") else "RGB"
            pixels = simplejpeg.decode_jpeg(data, space, min_height=-(-height // factor), min_width=-(-width // factor))
    except (ValueError, KeyError) as error:
        if "end of jpeg file" in str(error).lower():
            raise BadPhoto("the JPEG is truncated") from None
        # Pillow would fill the damaged part with grey and say nothing.
        if any(warning in str(error).lower() for warning in _DAMAGE_WARNINGS):
            raise BadPhoto(f"the JPEG is damaged ({error})") from None
        return None
    return Decoded(pixels, "JPEG", height, width, True) if pixels.shape[2] == 3 else None


def _decode_any(data: bytes, least_side: int) -> Decoded:
    with _opened(data) as image:
        kind, (width, height) = image.format or "", image.size
        factor = picture.reduction(height, width, least_side)
        with _room_for(height, width):
            if kind in ("JPEG", "MPO"):
                image.draft(None, (width // factor, height // factor))
                return Decoded(np.asarray(image.convert("RGB")), "JPEG", height, width, False)
            # Unlike a JPEG, these are decoded whole anyway, so only large ones are reduced. `graph.py` does the same.
            factor = factor if is_oversized(height, width) else 1
            return Decoded(np.asarray(_to_rgb(image).reduce(factor)), kind, height, width, False)


@contextmanager
def _opened(data: bytes) -> Iterator[Image.Image]:
    """The image with only its header read. Whatever fails in the block is the photo's fault."""
    _set_up_pillow()
    try:
        yield Image.open(io.BytesIO(data), formats=(_heif_format(),) if data[4:8] == b"ftyp" else FORMATS)
    except UnidentifiedImageError:
        raise _unknown_format(data) from None
    except (BadPhoto, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise a dozen types on damaged data.
        raise BadPhoto(f"the image is truncated or damaged ({str(error).strip()})") from None


def head_problem(head: bytes) -> str:
    """Why a file that begins with these `HEAD_BYTES` is no photo, if that shows already."""
    return "" if _SIGNATURE.match(head) else str(_unknown_format(head))


def header_problem(data: bytes) -> str:
    """Why a file is no photo, if that shows without decoding it."""
    try:
        with _opened(data):
            return ""
    except BadPhoto as error:
        return str(error)


def is_cmyk(data: bytes) -> bool:
    with _opened(data) as image:
        return image.mode == "CMYK"


def is_oversized(height: int, width: int) -> bool:
    return height * width > picture.OVERSIZED_PIXELS


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow would clip these to white.
        values = np.asarray(image)
        grey = (values * (255 if values.max() <= 1 else 1)).round() if image.mode == "F" else values >> 8
        return Image.fromarray(grey.clip(0, 255).astype(np.uint8)).convert("RGB")
    if image.has_transparency_data and image.format != "BMP":
        # TensorFlow's GIF decoder gives black for transparency, with no alpha channel to say so.
        background = Image.new("RGB", image.size, "black" if image.format == "GIF" else "white")
        image = image.convert("RGBA")
        background.paste(image, mask=image)
        return background
    return image.convert("RGB")


def _unknown_format(data: bytes) -> BadPhoto:
    if data.startswith((b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")) or data[8:12] == b"WEBP":
        return BadPhoto("the image is truncated or damaged (its header cannot be read)")
    if any(tag in data[:HEAD_BYTES].lower() for tag in (b"<!doctype html", b"<html")):
        return NotAPhoto("it is an HTML page, not an image")
    return NotAPhoto("it is not a JPEG, PNG, WebP, GIF, BMP, TIFF or HEIC image")


@functools.cache
def _set_up_pillow() -> None:
    Image.MAX_IMAGE_PIXELS = None  # `_room_for` applies our own limit before anything is decoded.
    warnings.filterwarnings("ignore", module=r"PIL\.")


@functools.cache
def _heif_format() -> str:
    import pillow_heif

    pillow_heif.register_heif_opener()
    return "HEIF"


def orientation(data: bytes) -> int:
    """The EXIF orientation, found just as the served graph finds it. TIFF and HEIC decoders apply their own."""
    marker, gap, reach = next((place for magic, place in _EXIF.items() if data.startswith(magic)), (b"", 0, 0))
    if not marker or (found := data.find(marker, 0, reach)) < 0:
        return 1
    start = found + len(marker) + gap
    exif = data[start : start + picture.EXIF_BYTES].removeprefix(picture.EXIF_IN_JPEG[0])
    order = {b"II": "<", b"MM": ">"}.get(exif[:2])
    if order is None:
        return 1
    try:
        (directory,) = struct.unpack_from(f"{order}I", exif, 4)
        for entry in range(struct.unpack_from(f"{order}H", exif, directory)[0]):
            tag, kind = struct.unpack_from(f"{order}HH", exif, directory + 2 + 12 * entry)
            if tag == picture.ORIENTATION_TAG:
                return struct.unpack_from(order + ("I" if kind == 4 else "H"), exif, directory + 10 + 12 * entry)[0]
    except struct.error:
        pass
    return 1
