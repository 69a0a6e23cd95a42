"""Writes and checks TFRecord files without TensorFlow, whose import would cost more than converting many photos."""

import struct
from collections.abc import Iterable

import google_crc32c


def varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def field(number: int, payload: bytes, tail: int = 0) -> bytes:
    """A length-delimited protocol buffer field, without the last `tail` bytes of its payload."""
    return varint(number << 3 | 2) + varint(len(payload) + tail) + payload


def frame(payload: bytes, tail: bytes = b"") -> list[bytes]:
    """The pieces of the record that holds `payload` and then `tail`."""
    length = struct.pack("<Q", len(payload) + len(tail))
    return [length + _checksum(length) + payload, tail, _checksum(payload, tail)]


def shard(photos: Iterable[tuple[str, str, bytes]]) -> tuple[list[bytes], list[int]]:
    """The pieces of a file of `tf.train.Example`s from (id, label, image), and the offset of each image in it."""
    pieces: list[bytes] = []
    offsets, written = [], 0
    for identity, label, image in photos:
        # The image goes last, so that it is never copied.
        features = _feature(b"image/id", identity.encode()) + _feature(b"image/label", label.encode())
        head, _, checksum = frame(field(1, features + _feature(b"image/encoded", b"", len(image)), len(image)), image)
        pieces += (head, image, checksum)
        offsets.append(written + len(head))
        written = offsets[-1] + len(image) + len(checksum)
    return pieces, offsets


def is_whole(data: bytes) -> bool:
    """Whether a file holds records, each complete and with the right checksums."""
    at = 0
    while at < len(data):
        length = data[at : at + 8]
        start = at + 12
        end = start + int.from_bytes(length, "little")
        if data[at + 8 : start] != _checksum(length) or data[end : end + 4] != _checksum(data[start:end]):
            return False
        at = end + 4
    return bool(data)


def _feature(key: bytes, value: bytes, tail: int = 0) -> bytes:
    return field(1, field(1, key) + field(2, field(1, field(1, value, tail), tail), tail), tail)


def _checksum(data: bytes, tail: bytes = b"") -> bytes:
    crc = google_crc32c.extend(google_crc32c.value(data), tail)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
