"""How the newest photos differ from those before them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..core.data.photo_index import Photo, read_index
from ..core.data.records import Record

# A difference is flagged when chance is very unlikely to explain it and it is large enough to matter.
LEAST_Z, LEAST_EFFECT = 3.5, 0.25
CLASSES_SHOWN = 15


class Change(NamedTuple):
    name: str
    now: float
    before: float
    shifted: bool


class Drift(NamedTuple):
    new: list[Photo]
    old: list[Photo]
    mix: list[Change]
    traits: list[Change]
    hits_now: list[bool]
    hits_before: list[bool]
    """Whether each test photo among the new, and among the old, got its label."""


def drift(
    photos: list[Photo], previous_index: str | None, records: Mapping[str, Record], hits: Mapping[str, bool]
) -> Drift | None:
    """New are the last day's photos, or without days those that `previous_index` lacks."""
    accepted = [photo for photo in photos if photo.status == "accepted"]
    if accepted[-1].day:
        old_ids = {photo.id for photo in accepted if photo.day != accepted[-1].day}
    else:
        old_ids = {photo.id for photo in read_index(previous_index)} if previous_index else set()
    new = sorted((photo for photo in accepted if photo.id not in old_ids), key=lambda photo: photo.id)
    old = [photo for photo in accepted if photo.id in old_ids]
    if not (new and old):
        return None
    now, before = (Counter(photo.label for photo in part) for part in (new, old))
    mix = [
        _change(label, np.arange(len(new)) < now[label], np.arange(len(old)) < before[label])
        for label in sorted(now | before)
    ]
    mix.sort(key=lambda change: -abs(change.now - change.before))
    traits_now, traits_before = (_traits([records[photo.id] for photo in part]) for part in (new, old))
    traits = [_change(name, traits_now[name], traits_before[name]) for name in traits_now]
    hits_now, hits_before = ([hits[photo.id] for photo in part if photo.id in hits] for part in (new, old))
    return Drift(new, old, mix[:CLASSES_SHOWN], traits, hits_now, hits_before)


def _traits(records: Sequence[Record]) -> dict[str, np.ndarray]:
    moments = np.frombuffer(b"".join(record.moments for record in records), np.float32).reshape(-1, 2, 3)
    mean, square = moments[:, 0], moments[:, 1]
    return {
        "Brightness (0 to 255)": 255 * mean.mean(1),
        "Contrast (0 to 127)": 255 * np.sqrt(np.maximum(square - mean**2, 0)).mean(1),
        "Warmth (red minus blue)": 255 * (mean[:, 0] - mean[:, 2]),
        "Long side (pixels)": np.array([max(record.height, record.width) for record in records]),
    }


def _change(name: str, now: np.ndarray, before: np.ndarray) -> Change:
    effect = abs(now.mean() - before.mean()) / (np.concatenate([now, before]).std() + 1e-6)
    is_shifted = effect >= LEAST_EFFECT and effect / np.sqrt(1 / len(now) + 1 / len(before)) >= LEAST_Z
    return Change(name, float(now.mean()), float(before.mean()), bool(is_shifted))
