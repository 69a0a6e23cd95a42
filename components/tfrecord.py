"""Writes TFRecord files without TensorFlow, whose import would cost more than converting thousands of photos."""

import struct
from collections.abc import Iterable

import google_crc32c

HEADER_BYTES = 12


def varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def field(number: int, payload: bytes) -> bytes:
    """A length-delimited protocol buffer field."""
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def frame(payload: bytes) -> list[bytes]:
    """The pieces of one record."""
    length = struct.pack("<Q", len(payload))
    return [length + _checksum(length), payload, _checksum(payload)]


def shard(photos: Iterable[tuple[str, str, bytes]]) -> tuple[bytes, list[int]]:
    """A file of `tf.train.Example`s from (id, label, image), and the offset of each image's bytes in it."""
    pieces: list[bytes] = []
    offsets, written = [], 0
    for identity, label, image in photos:
        # The image goes last, so that its offset follows from the record's length.
        features = _feature(b"image/id", identity.encode()) + _feature(b"image/label", label.encode())
        example = field(1, features + _feature(b"image/encoded", image))
        pieces += frame(example)
        offsets.append(written + HEADER_BYTES + len(example) - len(image))
        written += HEADER_BYTES + len(example) + 4
    return b"".join(pieces), offsets


def _feature(key: bytes, value: bytes) -> bytes:
    return field(1, field(1, key) + field(2, field(1, field(1, value))))


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
