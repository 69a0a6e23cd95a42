"""Reads photos out of TFRecords that other tools wrote."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from ..photos.pixels import encoded
from ..runtime import frameworks
from ..runtime.errors import InputError
from ..store import storage
from .packs import PackedFile

_IMAGE_KEYS = ("image/encoded", "image_bytes", "image_raw", "image")
_LABEL_KEYS = ("image/class/text", "image/label", "label_text", "label", "image/class/label", "class", "label_int")


def tfrecord_members(location: str, shape: tuple[int, int, int] | None) -> Iterator[PackedFile]:
    with storage.local_copy(location) as path:
        span = None
        for number, features in enumerate(_examples(path, location)):
            image = _first(features, _IMAGE_KEYS)
            if image is None:
                raise InputError(f"{location}, record {number}: no feature is called {' or '.join(_IMAGE_KEYS)}.")
            if not isinstance(image[0], bytes):
                span = span or _value_span(path, location)
                image = [_as_png(image, _first(features, ("shape",)) or shape, span, f"{location}, record {number}")]
            yield PackedFile(str(number), image[0], _label(features, f"{location}, record {number}"))


def _examples(path: str, location: str) -> Iterator[Any]:
    tf = frameworks.tensorflow()
    compression = "GZIP" if storage.read(path, 0, 3) == b"\x1f\x8b\x08" else ""
    try:
        for record in tf.data.TFRecordDataset([path], compression).as_numpy_iterator():
            yield tf.train.Example.FromString(record).features.feature
    except (tf.errors.DataLossError, DecodeError):
        raise InputError(f"{location} is truncated, damaged, or not a TFRecord file of tf.train.Example.") from None


def _first(features: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        if key in features and (kind := features[key].WhichOneof("kind")) and getattr(features[key], kind).value:
            return getattr(features[key], kind).value
    return None


def _label(features: Any, where: str) -> str:
    values = _first(features, _LABEL_KEYS) or [b""]
    if len(values) > 1:
        raise InputError(f"{where}: the label has {len(values)} values. A photo has one label.")
    value = values[0]
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else f"{value:.7g}"


def _value_span(path: str, location: str) -> tuple[int, int]:
    """Black and white. One bright or dark photo cannot tell, so the whole file decides."""
    low, high = 0.0, 0.0
    for features in _examples(path, location):
        values = np.array(_first(features, _IMAGE_KEYS) or [0], np.float32)
        low, high = min(values.min(), low), max(values.max(), high)
    for span in ((0, 1), (-1, 1), (0, 255)):
        margin = 0.02 * (span[1] - span[0])
        if span[0] - margin <= low and high <= span[1] + margin:
            return span
    raise InputError(f"{location}: pixels run from {low:g} to {high:g}, not within 0..1, -1..1 or 0..255.")


def _as_png(values: Any, shape: Any, span: tuple[int, int], where: str) -> bytes:
    if shape is None:
        raise InputError(f"{where}: the pixels have no shape. Set source.record_shape=[height,width,channels].")
    black, white = span
    levels = ((np.array(values, np.float32) - black) * (255 / (white - black))).round().clip(0, 255).astype("uint8")
    try:
        return encoded(levels.reshape([int(side) for side in shape]).squeeze(), "PNG", compress_level=1)
    except (ValueError, TypeError):
        raise InputError(f"{where}: {levels.size} values are not an image of shape {list(shape)}.") from None
