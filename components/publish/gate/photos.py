"""Whether the photos that a version was made from are still there."""

from collections import Counter

import numpy as np

from ...core.runtime.progress import count, some
from . import remedies
from .case import Case, Finding, Yardstick

# Photos may leave as others come. The source, or a class, may not shrink below these shares of what it was.
LEAST_KEPT, LEAST_KEPT_OF_CLASS = 0.75, 0.5
# A smaller class halves by chance when old photos make way for new ones.
LEAST_CLASS_LOSS = 20
LEAST_IN_COMMON = 0.05


def replaced(case: Case, yardstick: Yardstick) -> Finding | None:
    """A source that is another one altogether. No other check of the data means anything then."""
    expected = case.scope.expected_of(yardstick.ledger)
    in_common = int(np.isin(expected.ids, case.ours.ids).sum())
    if in_common >= LEAST_IN_COMMON * min(len(expected), len(case.ours)):
        return None
    seen = f"it has {in_common:,} of the {count(len(expected), 'photo')} of version {yardstick.number}"
    text = f"The source has next to nothing in common with the last: {seen}."
    return Finding(False, text, (remedies.OWN_WORKDIR, remedies.RESTORE))


def vanished(case: Case, yardstick: Yardstick) -> Finding:
    expected, version = case.scope.expected_of(yardstick.ledger), f"version {yardstick.number}"
    if not len(expected):
        return Finding(None, f"The settings leave out every photo of {version}, so none could be missed.")
    gone = expected[~np.isin(expected.ids, case.ours.ids)]
    if not len(gone):
        return Finding(True, f"No photo of {version} has vanished.")
    loss = f"{len(gone):,} of the {count(len(expected), 'photo')} of {version} are gone or no longer usable"
    if len(case.ours) < LEAST_KEPT * len(expected):
        return Finding(False, f"{loss}, which leaves {len(case.ours):,}.", (remedies.RESTORE,))
    before, now, lost = (Counter(photos.labels.tolist()) for photos in (expected, case.ours, gone))
    # A class that has lost no more than its share has only had few new photos.
    least_left = LEAST_KEPT_OF_CLASS * (1 - len(gone) / len(expected))
    shrunk = [
        f"{name} from {before[name]:,} to {now[name]:,}"
        for name, number in lost.most_common()
        if number >= LEAST_CLASS_LOSS
        and 0 < now[name] < LEAST_KEPT_OF_CLASS * before[name]
        and 1 - number / before[name] < least_left
    ]
    if shrunk:
        return Finding(False, f"{loss}, which takes {some(shrunk)}.", (remedies.RESTORE,))
    return Finding(True, f"{loss}, and enough are left.")
