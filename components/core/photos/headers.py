"""Reads what decoding a file would take, as TensorFlow ops and without decoding it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from . import picture

Tensor = Any
# Each walk through a file's blocks gives up after so many, so that no file can keep a server busy.
MOST_SEGMENTS, MOST_GIF_BLOCKS = 1000, 2**18
SEQUENTIAL_FRAMES, START_OF_SCAN = (0xFFC0, 0xFFC1), 0xFFDA
PLAIN_MARKERS = (*SEQUENTIAL_FRAMES, 0xFFC4, 0xFFDB, 0xFFDD, 0xFFFE, *range(0xFFE0, 0xFFF0))
# The PNG decoder unpacks each compressed text, to as much as 8 MB.
MOST_PNG_TEXTS = 16
GIF_EXTENSION, GIF_IMAGE = 0x21, 0x2C
WEBP_ANIMATION = 0x02
# JPEG, PNG, WebP, BMP, GIF, and anything else.
SIGNATURES = (b"\xff\xd8", b"\x89PNG", b"RIFF", b"BM", b"GIF8", b"")


class Header(NamedTuple):
    sides: Tensor
    """Height and width. They are zero if the file is of no format that can be served."""
    most_pixels: Tensor
    first_frame: Tensor
    """An animation as a file of one frame, since the decoders would unpack them all. Empty for other files."""


def format_of(data: Tensor) -> Tensor:
    """The position in `SIGNATURES`."""
    starts = tf.strings.substr(data, [0] * len(SIGNATURES), list(map(len, SIGNATURES)))
    return tf.argmax(starts == list(SIGNATURES), output_type=tf.int32)


def header_of(data: Tensor) -> Header:
    readers = [partial(read, data) for read in (_jpeg, _png, _webp, _bmp, _gif)]
    return tf.switch_case(format_of(data), [*readers, lambda: _header([0, 0])])


def _header(sides: Tensor, most_pixels: Tensor = picture.SERVED_PIXELS, first_frame: Tensor = b"") -> Header:
    sides, most_pixels = (tf.convert_to_tensor(part, tf.int64) for part in (sides, most_pixels))
    return Header(sides, most_pixels, tf.convert_to_tensor(first_frame))


def _jpeg(data: Tensor) -> Header:
    sides = tf.image.extract_jpeg_shape(data, tf.int64)[:2]
    limits = tf.constant([picture.SERVED_PIXELS, picture.MAX_PIXELS], tf.int64)
    is_large = tf.reduce_prod(sides) > picture.SERVED_PIXELS
    return _header(sides, tf.gather(limits, tf.cast(_has_one_scan(data, is_large), tf.int32)))


def _has_one_scan(data: Tensor, is_wanted: Tensor) -> Tensor:
    """Such a JPEG is reduced as it is read. Any other is first held whole, at up to 8 bytes a pixel."""

    def skip(at: Tensor, channels: Tensor, _: Tensor) -> tuple[Tensor, ...]:
        marker, length, in_scan, in_frame = _numbers(data, at, (0, 1), (2, 3), (4,), (9,))
        is_frame, is_scan = tf.reduce_any(marker == SEQUENTIAL_FRAMES), marker == START_OF_SCAN
        # In the end, `channels` are those of the frame that the first scan lacks.
        channels = tf.where(is_frame, in_frame, tf.where(is_scan, channels - in_scan, channels))
        return at + 2 + length, channels, tf.reduce_any(marker == PLAIN_MARKERS)

    return _walk(skip, (2, 256), MOST_SEGMENTS, is_wanted)[1] == 0


def _png(data: Tensor) -> Header:
    kind, height, width = _numbers(data, 12, range(4), range(8, 12), range(4, 8))
    is_sound = kind == int.from_bytes(b"IHDR")
    for text in (b"zTXt", b"iTXt"):
        # One at a time, since each search copies the file.
        with tf.control_dependencies([is_sound]):
            parts = tf.raw_ops.StringSplitV2(input=[data], sep=text, maxsplit=MOST_PNG_TEXTS + 1).shape[1]
        is_sound &= parts <= MOST_PNG_TEXTS + 1
    return _header([height * tf.cast(is_sound, tf.int64), width])


def _bmp(data: Tensor) -> Header:
    height, width = _numbers(data, 18, (7, 6, 5, 4), (3, 2, 1, 0))
    # A negative height means that the rows begin at the top.
    return _header([tf.minimum(height, 2**32 - height), width])


def _webp(data: Tensor) -> Header:
    def skip(at: Tensor, _: Tensor) -> tuple[Tensor, ...]:
        kind, length = _numbers(data, at, range(4), (7, 6, 5, 4))
        return at + 8 + length + length % 2, kind != int.from_bytes(b"ANMF")

    kind, flags, packed, *sides = _numbers(
        data, 12, range(4), (8,), (12, 11, 10, 9), (17, 16, 15), (14, 13, 12), (17, 16), (15, 14)
    )
    by_kind = {
        b"VP8X": tf.stack(sides[:2]) + 1,
        b"VP8L": packed // [2**14, 1] % 2**14 + 1,
        b"VP8 ": tf.stack(sides[2:]) % 2**14,
    }
    is_kind = kind == list(map(int.from_bytes, by_kind))
    is_animated = is_kind[0] & (flags & WEBP_ANIMATION > 0)
    end, is_lost = _walk(skip, (12,), MOST_SEGMENTS, is_animated)
    digits = (end - 8) // [1, 2**8, 2**16, 2**24] % 256
    length = tf.strings.reduce_join(tf.gather([bytes([value]) for value in range(256)], digits))
    frame = tf.strings.join([b"RIFF", length, tf.strings.substr(data, np.int64(8), end - 8)])
    sides = tf.reduce_sum(tf.stack(list(by_kind.values())) * tf.cast(is_kind & ~is_lost, tf.int64)[:, None], 0)
    # The WebP decoder keeps two more copies of the photo.
    return _header(sides, picture.SERVED_PIXELS // 2, tf.where(is_animated, frame, b""))


def _gif(data: Tensor) -> Header:
    """An extension or a frame is a few fixed bytes, then blocks that each begin with their length, then a zero."""
    palette_bytes = tf.constant([flags // 128 * 6 * 2 ** (flags % 8) for flags in range(256)], tf.int64)

    def skip(at: Tensor, frame: Tensor, is_inside: Tensor, _: Tensor) -> tuple[Tensor, ...]:
        octet, flags = _numbers(data, at, (0,), (9,))
        is_frame = (is_inside == 0) & (octet == GIF_IMAGE)
        opening = tf.where(is_frame, 11 + tf.gather(palette_bytes, flags), 2)
        goes_on = tf.where(is_inside > 0, (octet > 0) | (frame == 0), is_frame | (octet == GIF_EXTENSION))
        return at + tf.where(is_inside > 0, 1 + octet, opening), tf.where(is_frame, at, frame), octet, goes_on

    *screen, flags = _numbers(data, 6, (3, 2), (1, 0), (4,))
    end, frame, _, is_lost = _walk(skip, (13 + tf.gather(palette_bytes, flags), 0, 0), MOST_GIF_BLOCKS, True)
    # A frame may be larger than the screen that the header states.
    sides = tf.maximum(screen, _numbers(data, frame, (8, 7), (6, 5))) * tf.cast((frame > 0) & ~is_lost, tf.int64)
    return _header(sides, first_frame=tf.strings.substr(data, np.int64(0), end) + b";")


def _walk(step: Callable[..., Any], start: tuple[Tensor, ...], most_steps: int, begins: Tensor) -> tuple[Tensor, ...]:
    """The last of the values that `step` takes and gives says whether to go on."""
    state = (*(tf.convert_to_tensor(part, tf.int64) for part in start), tf.convert_to_tensor(begins))
    return tf.while_loop(lambda *state: state[-1], step, state, maximum_iterations=most_steps)


def _numbers(data: Tensor, at: Tensor, *fields: Sequence[int]) -> list[Tensor]:
    """Each field gives the offsets of its bytes from `at`, the highest first. Past the file's end they are zeros."""
    places = np.zeros((len(fields), max(map(max, fields)) + 1), np.int64)
    for row, offsets in zip(places, fields, strict=True):
        row[list(offsets)] = 256 ** np.arange(len(offsets))[::-1]
    start = tf.minimum(tf.convert_to_tensor(at, tf.int64), tf.cast(tf.strings.length(data), tf.int64))
    window = tf.strings.substr(data, start, np.int64(places.shape[1]))
    octets = tf.cast(tf.io.decode_raw(window, tf.uint8, fixed_length=places.shape[1]), tf.int64)
    return tf.unstack(tf.reduce_sum(octets * places, 1), len(fields))
