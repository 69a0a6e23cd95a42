"""How the newest photos differ from those before them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..core.data.photo_index import Photo
from ..core.data.records import Record

# A difference is flagged when chance is very unlikely to explain it and it is large enough to matter.
LEAST_Z, LEAST_EFFECT = 3.5, 0.25
CLASSES_SHOWN = 15


def drift(new: Sequence[Photo], old: Sequence[Photo], records: Mapping[str, Record]) -> dict[str, Any]:
    now, before = (Counter(photo.label for photo in photos) for photos in (new, old))
    mix = [
        _row(label, *((np.arange(len(photos)) < counts[label]) for photos, counts in ((new, now), (old, before))))
        for label in sorted(now | before)
    ]
    traits_now, traits_before = (_traits([records[photo.id] for photo in photos]) for photos in (new, old))
    return {
        "new": len(new),
        "old": len(old),
        "mix": sorted(mix, key=lambda row: -abs(row["now"] - row["before"]))[:CLASSES_SHOWN],
        "traits": [_row(name, traits_now[name], traits_before[name]) for name in traits_now],
    }


def _traits(records: Sequence[Record]) -> dict[str, np.ndarray]:
    moments = np.frombuffer(b"".join(record.moments for record in records), np.float32).reshape(-1, 2, 3)
    mean, square = moments[:, 0], moments[:, 1]
    return {
        "Brightness (0 to 255)": 255 * mean.mean(1),
        "Contrast (0 to 127)": 255 * np.sqrt(np.maximum(square - mean**2, 0)).mean(1),
        "Warmth (red minus blue)": 255 * (mean[:, 0] - mean[:, 2]),
        "Long side (pixels)": np.array([max(record.height, record.width) for record in records]),
    }


def _row(name: str, now: np.ndarray, before: np.ndarray) -> dict[str, Any]:
    effect = abs(now.mean() - before.mean()) / (np.concatenate([now, before]).std() + 1e-6)
    is_shifted = effect >= LEAST_EFFECT and effect / np.sqrt(1 / len(now) + 1 / len(before)) >= LEAST_Z
    return {"name": name, "now": float(now.mean()), "before": float(before.mean()), "shifted": bool(is_shifted)}
