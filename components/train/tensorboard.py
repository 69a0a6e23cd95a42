"""Writes curves as TensorBoard events, on any store and without TensorFlow."""

import struct
import time
from collections.abc import Sequence

from ..core.store import storage
from ..core.store.tfrecord import field, frame, varint


def write_curves(folder: str, rows: Sequence[dict[str, float]], axis: str) -> None:
    """Rewrite the whole file, since object stores cannot append. `axis` is the key that counts the rows."""
    wall_time = b"\x09" + struct.pack("<d", time.time())
    pieces = frame(wall_time + field(3, b"brain.Event:2"))
    for row in rows:
        values = (field(1, tag.encode()) + b"\x15" + struct.pack("<f", row[tag]) for tag in row if tag != axis)
        summary = b"".join(field(1, value) for value in values)
        pieces += frame(wall_time + b"\x10" + varint(int(row[axis])) + field(5, summary))
    storage.write(f"{folder}/events.out.tfevents.0.photomill", *pieces)
