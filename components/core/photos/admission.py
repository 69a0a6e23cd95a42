"""Keeps a served model's memory bounded: refuses a file from its header, and decodes large ones a few at a time.

This is apart from `graph.py` because an assertion there would make tf.Transform's analysis decode photos.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf

from . import picture
from .graph import reduction_of
from .headers import header_of
from .picture import Geometry

Tensor = Any
FORMATS = "JPEG, PNG, WebP, GIF or BMP"
LIMITS = (
    f"The limits are {picture.MAX_PIXELS // 10**6} megapixels for a baseline JPEG, {picture.SERVED_PIXELS // 10**6} "
    f"for any other file, {picture.MAX_SIDE:,} pixels on a side and {picture.SERVED_BYTES // 2**20} MiB. "
    "They are lower for a narrow strip and for WebP."
)


def within_limits(files: Tensor, geometry: Geometry, to_images: Callable[[Tensor], Tensor]) -> Tensor:
    """`to_images(files)`, unless one of them is refused."""
    total = tf.size(files)
    kinds = (tf.TensorSpec((), tf.float64), tf.TensorSpec((), tf.string))
    admit = partial(_admit, files, geometry)
    shares, first_frames = tf.map_fn(admit, tf.range(total), fn_output_signature=kinds, parallel_iterations=1)
    together = tf.cast(tf.math.floor(1 / tf.reduce_max(tf.concat([shares, [2**-10]], 0))), tf.int32)
    shape = (None, geometry.size, geometry.size, 3)

    def add_group(first: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
        part = slice(first, first + together)
        group = tf.where(first_frames[part] == b"", files[part], first_frames[part])
        return first + together, groups.write(first // together, to_images(group))

    groups = tf.TensorArray(tf.float32, -(-total // together), infer_shape=False, element_shape=shape)
    groups = tf.while_loop(lambda first, _: first < total, add_group, (0, groups), parallel_iterations=1)[1]
    return tf.ensure_shape(groups.concat(), shape)


def _admit(files: Tensor, geometry: Geometry, number: Tensor) -> tuple[Tensor, Tensor]:
    """The share of the memory that the file needs, and its first frame if it is an animation."""
    data = files[number]
    header, size = header_of(data), tf.strings.length(data)
    sides = tf.cast(header.sides, tf.float64)
    # Resizing holds the reduced photo in float64, and then a copy that is as high or as wide as the canvas.
    reduced = sides / tf.cast(reduction_of(header.sides, geometry.decoded_side), tf.float64)
    resized = tf.maximum(reduced, geometry.canvas)
    # A very large canvas must still take photos that are twice as wide as high.
    most_resized = max(picture.SERVED_RESIZED_PIXELS, 8 * geometry.decoded_side**2)
    shares = [
        tf.reduce_prod(sides) / tf.cast(header.most_pixels, tf.float64),
        tf.reduce_prod(resized) / most_resized,
        tf.cast(size, tf.float64) / picture.SERVED_BYTES,
    ]
    share = tf.reduce_max(shares)
    is_photo, fits = tf.reduce_min(sides) > 0, (share <= 1) & (tf.reduce_max(sides) <= picture.MAX_SIDE)
    too_large = tf.strings.format("has {} x {} pixels in {} bytes. " + LIMITS, (header.sides[1], header.sides[0], size))
    cause = tf.where(is_photo, too_large, f"is not a sound {FORMATS} file.")
    refusal = tf.strings.join(["Photo", tf.as_string(number), "of this request", cause], " ")
    with tf.control_dependencies([tf.raw_ops.Assert(condition=is_photo & fits, data=[refusal])]):
        return tf.identity(share), header.first_frame
