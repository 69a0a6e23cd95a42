"""Reads photos out of TFRecords that other tools wrote."""

import io
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..runtime.errors import InputError
from ..store import storage
from .entry import split_named
from .packs import Member

if TYPE_CHECKING:
    import numpy as np

_NAME = re.compile(r"(\.(tfrec(ords?)?|record)(-\d+-of-\d+)?|-\d+-of-\d+)(\.gz)?$", re.I)
_IMAGE_KEYS = ("image/encoded", "image_bytes", "image_raw", "image")
_LABEL_KEYS = ("image/class/text", "image/label", "label_text", "label", "image/class/label", "class", "label_int")


def looks_like_tfrecord(name: str) -> bool:
    return bool(_NAME.search(name))


def split_of_file(path: str) -> str:
    """The split in a name such as `flowers-train-00000-of-00016.gz`."""
    return next(filter(None, map(split_named, reversed(re.split(r"[\W_]+", path)))), "")


def tfrecord_members(location: str, shape: tuple[int, int, int] | None) -> Iterator[Member]:
    with storage.local_copy(location) as path:
        span = None
        for number, features in enumerate(_examples(path, location)):
            image = _first(features, _IMAGE_KEYS)
            if image is None:
                raise InputError(f"{location}, record {number}: no feature is called {' or '.join(_IMAGE_KEYS)}.")
            if not isinstance(image[0], bytes):
                span = span or _value_span(path, location)
                image = [_as_png(image, _first(features, ("shape",)) or shape, span, f"{location}, record {number}")]
            yield Member(str(number), image[0], _label(features, f"{location}, record {number}"))


def _examples(path: str, location: str) -> Iterator[Any]:
    from ..runtime.frameworks import tensorflow

    tf = tensorflow()
    from google.protobuf.message import DecodeError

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


def _floats(values: Any) -> "np.ndarray":
    import numpy as np

    return np.array(values, np.float32)


def _value_span(path: str, location: str) -> tuple[int, int]:
    """Black and white. One bright or dark photo cannot tell, so the whole file decides."""
    low, high = 0.0, 0.0
    for features in _examples(path, location):
        values = _floats(_first(features, _IMAGE_KEYS) or [0])
        low, high = min(values.min(), low), max(values.max(), high)
    for span in ((0, 1), (-1, 1), (0, 255)):
        margin = 0.02 * (span[1] - span[0])
        if span[0] - margin <= low and high <= span[1] + margin:
            return span
    raise InputError(f"{location}: pixels run from {low:g} to {high:g}, not within 0..1, -1..1 or 0..255.")


def _as_png(values: Any, shape: Any, span: tuple[int, int], where: str) -> bytes:
    from PIL import Image

    if shape is None:
        raise InputError(f"{where}: the pixels have no shape. Set source.record_shape=[height,width,channels].")
    levels = ((_floats(values) - span[0]) * (255 / (span[1] - span[0]))).round().clip(0, 255).astype("uint8")
    try:
        image = Image.fromarray(levels.reshape([int(side) for side in shape]).squeeze())
    except (ValueError, TypeError):
        raise InputError(f"{where}: {levels.size} values are not an image of shape {list(shape)}.") from None
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()
