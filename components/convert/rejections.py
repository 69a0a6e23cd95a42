"""Fails a conversion in which too many photos were rejected: of all, or of what is new."""

from collections.abc import Callable, Sequence
from itertools import groupby

from ..core.data.photo_index import Photo
from ..core.runtime.errors import InputError
from ..core.runtime.progress import count, some

# Among a few new photos, one stray file would already be a large share.
TOLERATED_NEW = 3


def check_rejected(photos: Sequence[Photo], previous: Callable[[], list[Photo]], limit: float, index: str) -> list[str]:
    """Raise, or return notices. `previous` gives the index of the last run on this source, or nothing.

    A bad day fails its own run. The days after it go on, and the first of them names it.
    """

    def refuse(part: Sequence[Photo], which: str) -> InputError:
        rejected, total = _tally(part)
        return InputError(
            f"{len(rejected):,} of {count(total, 'photo')}{which} were rejected ({len(rejected) / total:.1%}), more "
            f"than convert.max_rejected allows ({limit * 100:g}%). The first is {rejected[0].source}: "
            f"{rejected[0].reason}. All are listed in {index}"
        )

    if _is_over(photos, limit, 0):
        raise refuse(photos, "")
    if len(_tally(photos)[0]) <= TOLERATED_NEW:
        return []
    days = {day: list(part) for day, part in groupby(photos, lambda photo: photo.day)}
    bad_days = [day for day, part in days.items() if _is_over(part, limit, TOLERATED_NEW)]
    if photos[-1].day in bad_days:
        raise refuse(days[photos[-1].day], f" for {photos[-1].day}")
    if before := previous():
        known, last_day = {(photo.source, photo.id) for photo in before}, before[-1].day
        late = [photo for photo in photos if photo.day <= last_day and (photo.source, photo.id) not in known]
        if _is_over(late, limit, TOLERATED_NEW):
            raise refuse(late, " added or changed since the last run")
        bad_days = [day for day in bad_days if day > last_day]
    return [f"More photos were rejected than convert.max_rejected allows for {some(bad_days)}."] if bad_days else []


def _tally(photos: Sequence[Photo]) -> tuple[list[Photo], int]:
    """The rejected photos, and how many there are with those that were read."""
    rejected = [photo for photo in photos if photo.status == "rejected"]
    return rejected, len(rejected) + sum(bool(photo.id) for photo in photos)


def _is_over(photos: Sequence[Photo], limit: float, tolerated: int) -> bool:
    rejected, total = _tally(photos)
    return len(rejected) > max(tolerated, limit * total)
