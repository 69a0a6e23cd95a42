"""Writes curves as TensorBoard events, on any store and without TensorFlow."""

import struct
import time
from collections.abc import Sequence

from ..core.store import storage
from ..core.store.tfrecord import field, frame, varint


def write_curves(folder: str, rows: Sequence[dict[str, float]], axis: str) -> None:
    """Rewrite the whole file, since object stores cannot append. `axis` is the key that counts the rows."""
    wall_time = b"\x09" + struct.pack("<d", time.time())
    events = [wall_time + field(3, b"brain.Event:2")]
    for row in rows:
        values = [
            field(1, tag.encode()) + b"\x15" + struct.pack("<f", value) for tag, value in row.items() if tag != axis
        ]
        events.append(
            wall_time + b"\x10" + varint(int(row[axis])) + field(5, b"".join(field(1, value) for value in values))
        )
    storage.write(
        f"{folder}/events.out.tfevents.0.photomill", b"".join(piece for event in events for piece in frame(event))
    )
