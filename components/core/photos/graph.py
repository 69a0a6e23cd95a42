"""File bytes to model input as TensorFlow ops, for the exported model. It mirrors `decode.py` and `pixels.py`."""

from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from . import picture
from .headers import WEBP_ANIMATION, format_of
from .picture import Geometry

Tensor = Any
FRACTION_BITS = 22
WEBP_ALPHA = 0x10
BAND_PIXELS = 2**20


def to_pixels(files: Tensor, geometry: Geometry) -> Tensor:
    """A batch of files as float pixels from 0 to 255, `geometry.size` on each side."""
    signature = tf.TensorSpec((geometry.size, geometry.size, 3), tf.float32)
    return tf.map_fn(partial(_fitted, geometry=geometry), files, fn_output_signature=signature, parallel_iterations=16)


def _decode(data: Tensor, least_side: int) -> Tensor:
    kind, upright = format_of(data), partial(tf.constant, 1, tf.int64)
    decoders = [
        lambda: (_jpeg(data, least_side), _orientation(data, *picture.EXIF_IN_JPEG)),
        lambda: (_png(data), _orientation(data, *picture.EXIF_IN_PNG)),
        lambda: (_webp(data), _orientation(data, *picture.EXIF_IN_WEBP)),
        lambda: (_bmp(data), upright()),
        # A GIF, or an error. A `tf.Assert` is stateful, and would make tf.Transform's analysis decode too.
        lambda: (tf.io.decode_image(data, 3, expand_animations=False), upright()),
    ]
    image, turn = tf.switch_case(kind, decoders)
    image = tf.ensure_shape(image, (None, None, None))
    sides = tf.shape(image)[:2]
    # A JPEG has been reduced while it was decoded.
    is_oversized = (tf.reduce_prod(sides) > picture.OVERSIZED_PIXELS) & (kind > 0)
    image = tf.cond(is_oversized, lambda: _reduced(image, reduction_of(sides, least_side)), lambda: _on_white(image))
    return _upright(tf.ensure_shape(image, (None, None, 3)), turn)


def reduction_of(sides: Tensor, least_side: int) -> Tensor:
    return tf.gather(picture.JPEG_REDUCTIONS, _halvings(sides, least_side))


def _halvings(sides: Tensor, least_side: int) -> Tensor:
    fits = tf.reduce_min(sides) >= [factor * least_side for factor in picture.JPEG_REDUCTIONS[1:]]
    return tf.reduce_sum(tf.cast(fits, tf.int32))


def _jpeg(data: Tensor, least_side: int) -> Tensor:
    halvings = _halvings(tf.image.extract_jpeg_shape(data)[:2], least_side)
    decode = partial(tf.io.decode_jpeg, data, 3, dct_method="INTEGER_ACCURATE")
    return tf.switch_case(halvings, [partial(decode, ratio=factor) for factor in picture.JPEG_REDUCTIONS])


def _png(data: Tensor) -> Tensor:
    # Asked for an alpha channel that a file of under 8 bits lacks, TensorFlow makes it nearly transparent.
    has_alpha = (_octet(data, 25) & 4 > 0) | (tf.size(_around(_around(data, b"IDAT")[0], b"tRNS")) == 2)
    return tf.cond(has_alpha, lambda: tf.io.decode_png(data, 4), lambda: tf.io.decode_png(data, 3))


def _webp(data: Tensor) -> Tensor:
    def claiming_alpha() -> Tensor:
        # TensorFlow writes four channels for any animation, past the end of its buffer if the file claims three.
        flags = tf.gather([bytes([value]) for value in range(256)], _octet(data, 20) | WEBP_ALPHA)
        return tf.strings.join([tf.strings.substr(data, 0, 20), flags, tf.strings.substr(data, 21, -1)])

    is_animated = (tf.strings.substr(data, 12, 4) == b"VP8X") & (_octet(data, 20) & WEBP_ANIMATION > 0)
    return tf.io.decode_webp(tf.cond(is_animated, claiming_alpha, lambda: data))[0]


def _octet(data: Tensor, at: int) -> Tensor:
    return tf.cast(tf.io.decode_raw(tf.strings.substr(data, at, 1), tf.uint8)[0], tf.int32)


def _around(data: Tensor, marker: bytes) -> Tensor:
    """What comes before and after the first `marker`, or all of `data` if there is none."""
    return tf.raw_ops.StringSplitV2(input=[data], sep=marker, maxsplit=1).values


def _bmp(data: Tensor) -> Tensor:
    image = tf.io.decode_bmp(data)

    def through_palette() -> Tensor:
        # TensorFlow returns an 8-bit file's indices as if they were grey levels.
        header = tf.io.decode_raw(tf.strings.substr(data, 14, 4), tf.int32)[0]
        palette = tf.io.decode_raw(tf.strings.substr(data, 14 + header, 1024), tf.uint8, fixed_length=1024)
        return tf.gather(tf.reverse(tf.reshape(palette, (256, 4))[:, :3], [1]), tf.cast(image[..., 0], tf.int32))

    return tf.cond(tf.shape(image)[2] == 1, through_palette, lambda: image[..., :3])


def _on_white(image: Tensor) -> Tensor:
    def blend() -> Tensor:
        colour, alpha = tf.cast(image[..., :3], tf.float32), tf.cast(image[..., 3:], tf.float32) / 255
        return tf.cast(tf.round(colour * alpha + 255 * (1 - alpha)), tf.uint8)

    return tf.cond(tf.reduce_any(image[..., 3:] < 255), blend, lambda: image[..., :3])


def _reduced(image: Tensor, factor: Tensor) -> Tensor:
    """On white, and then Pillow's `reduce`, bit for bit. It goes a band of rows at a time, to save memory."""
    height, width = tf.unstack(tf.shape(image)[:2])
    band_rows = factor * (BAND_PIXELS // (width * factor) + 1)

    def box_sides(length: Tensor) -> Tensor:
        return tf.minimum(factor, length - tf.range(0, length, factor))

    def reduce_band(number: Tensor, bands: Tensor) -> tuple[Tensor, Tensor]:
        band = tf.cast(_on_white(image[number * band_rows : (number + 1) * band_rows]), tf.int32)
        rows = tf.shape(band)[0]
        band = tf.pad(band, [[0, -rows % factor], [0, -width % factor], [0, 0]])
        by_row = tf.reduce_sum(tf.reshape(band, (-1, factor, tf.shape(band)[1] * 3)), 1)
        sums = tf.reduce_sum(tf.reshape(by_row, (tf.shape(by_row)[0], -1, factor, 3)), 2)
        counts = box_sides(rows)[:, None, None] * box_sides(width)[:, None]
        return number + 1, bands.write(number, tf.cast((sums + counts // 2) // counts, tf.uint8))

    bands = tf.TensorArray(tf.uint8, -(-height // band_rows), infer_shape=False)
    loop = tf.while_loop(lambda number, _: number * band_rows < height, reduce_band, (0, bands), parallel_iterations=2)
    return loop[1].concat()


def _orientation(data: Tensor, marker: bytes, gap: int, reach: int) -> Tensor:
    parts = _around(tf.strings.substr(data, 0, reach), marker)

    def read() -> Tensor:
        start = tf.minimum(tf.strings.length(parts[0]) + len(marker) + gap, tf.strings.length(data))
        prefix = picture.EXIF_IN_JPEG[0]
        start += tf.where(tf.strings.substr(data, start, len(prefix)) == prefix, len(prefix), 0)
        exif = tf.strings.substr(data, start, picture.EXIF_BYTES)
        order = tf.strings.substr(exif, 0, 2)
        # Malformed offsets land on the zero at the end, so they give "no orientation" and never an error.
        octets = tf.pad(tf.io.decode_raw(exif, tf.uint8), [[0, 1]])

        def number(at: Tensor, length: int) -> Tensor:
            # Reversed in the graph, these would fail its shape inference, and then no layer of the model is fused.
            places = 256 ** np.arange(length, dtype=np.int64)
            indices = tf.minimum(at[..., None] + tf.range(length, dtype=tf.int64), tf.size(octets, tf.int64) - 1)
            digits = tf.cast(tf.gather(octets, indices), tf.int64)
            return tf.reduce_sum(digits * tf.where(order == b"II", places, places[::-1]), -1)

        directory = number(tf.constant(4, tf.int64), 4)
        entries = directory + 2 + 12 * tf.range(number(directory, 2))
        values = tf.where(number(entries + 2, 2) == 4, number(entries + 8, 4), number(entries + 8, 2))
        is_orientation = (number(entries, 2) == picture.ORIENTATION_TAG) & ((order == b"II") | (order == b"MM"))
        return tf.concat([tf.gather(values, tf.where(is_orientation)[:, 0]), [1]], 0)[0]

    return tf.cond(tf.size(parts) == 2, read, lambda: tf.constant(1, tf.int64))


def _upright(image: Tensor, turn: Tensor) -> Tensor:
    def turned() -> Tensor:
        axes: Tensor = tf.where(turn >= 5, [1, 0, 2], [0, 1, 2])
        result = tf.transpose(image, axes)
        # Whether to reverse the rows and the columns, for orientations 2 to 8.
        flips = tf.constant([[0, 1], [1, 1], [1, 0], [0, 0], [0, 1], [1, 1], [1, 0]])[turn - 2]
        return tf.ensure_shape(tf.reverse(result, tf.where(flips)[:, 0]), (None, None, 3))

    return tf.cond((turn >= 2) & (turn <= 8), turned, lambda: image)


def _fitted(data: Tensor, geometry: Geometry) -> Tensor:
    image = _decode(data, geometry.decoded_side)
    shape, side = tf.shape(image)[:2], geometry.canvas
    if geometry.resize == "crop":
        image = _centre(image, tf.reduce_min(shape))
    if geometry.resize == "pad":
        shape = tf.maximum(1, shape * side // tf.reduce_max(shape))
        before = (side - shape) // 2
        margins = tf.concat([tf.stack([before, side - shape - before], 1), [[0, 0]]], 0)
        image = tf.pad(_resize(image, shape[0], shape[1]), margins)
    else:
        image = _resize(image, side, side)
    if geometry.size < side:
        image = _centre(image, geometry.size)
    return tf.ensure_shape(tf.cast(image, tf.float32), (geometry.size, geometry.size, 3))


def _centre(image: Tensor, side: Tensor) -> Tensor:
    top, left = tf.unstack((tf.shape(image)[:2] - side) // 2)
    return image[top : top + side, left : left + side]


def _resize(image: Tensor, height: Tensor, width: Tensor) -> Tensor:
    """Pillow's bilinear resize, bit for bit: the height, then the width, in fixed point.

    `tf.image.resize` rounds ties differently, and one grey level is enough to move a small network's logits by 3%.
    """
    # A plain matrix is much quicker to transpose than an image, whose pixels would move three bytes at a time.
    rows, columns = tf.unstack(tf.shape(image)[:2])
    by_column = tf.transpose(_resize_rows(tf.reshape(image, (rows, -1)), height))
    by_column = _resize_rows(tf.reshape(by_column, (columns, -1)), width)
    return tf.reshape(tf.transpose(tf.reshape(by_column, (-1, height))), (height, width, 3))


def _resize_rows(matrix: Tensor, length: Tensor) -> Tensor:
    rows = tf.shape(matrix, tf.int64)[0]
    length = tf.cast(length, tf.int64)
    scale = tf.cast(rows, tf.float64) / tf.cast(length, tf.float64)
    reach = tf.maximum(scale, 1)
    centres = (tf.cast(tf.range(length), tf.float64)[:, None] + 0.5) * scale
    taps = tf.floor(centres - reach + 0.5) + tf.range(2 * tf.math.ceil(reach) + 1)
    weights = tf.nn.relu(1 - tf.abs((taps - centres + 0.5) * (1 / reach)))
    taps = tf.cast(taps, tf.int64)
    weights *= tf.cast((taps >= 0) & (taps < rows), tf.float64)
    weights = tf.floor(weights / tf.reduce_sum(weights, 1, keepdims=True) * 2**FRACTION_BITS + 0.5) / 2**FRACTION_BITS

    used = tf.where(weights > 0)
    indices, values = tf.stack([used[:, 0], tf.gather_nd(taps, used)], 1), tf.gather_nd(weights, used)
    shape = tf.stack([length, rows])
    sparse = tf.raw_ops.SparseTensorToCSRSparseMatrix(indices=indices, values=values, dense_shape=shape)
    # float64 holds these sums exactly, and its product is twice as fast as any on integers.
    return tf.cast(tf.raw_ops.SparseMatrixMatMul(a=sparse, b=tf.cast(matrix, tf.float64)) + 0.5, tf.uint8)
