"""Whether labels that have changed since a version were corrected or spoilt."""

from collections import Counter
from collections.abc import Iterator

from ...core.runtime.progress import count, some
from . import remedies
from .case import Case, Finding, Yardstick
from .chances import chance_of_losses

# A person may well overrule both models on a few photos.
LEAST_SPOILT, CHANCE = 0.02, 0.01
# When this share of a class takes one other label, the class has changed its meaning.
WHOLE_CLASS, LEAST_CLASS_PHOTOS = 0.8, 5
UNDO = "If they were changed by mistake, change them back and run again"


def corrections(case: Case, yardstick: Yardstick) -> Iterator[Finding]:
    now, then = case.ours.beside(yardstick.ledger)
    has_changed = (now.labels != then.labels) & (then.labels != "")
    if not has_changed.any():
        return
    sizes, version = Counter(then.labels.tolist()), f"version {yardstick.number}"
    shared, now, then = len(now), now[has_changed], then[has_changed]
    moves = Counter(zip(then.labels.tolist(), now.labels.tolist(), strict=True))
    listed = some([f"{number:,} from {old} to {new}" for (old, new), number in moves.most_common()], 3)
    seen = f"{count(len(now), 'label')} changed since {version} ({listed})"

    # A class under a name that is new has a check of its own, which knows the setting for it.
    whole = [
        new
        for (old, new), number in moves.items()
        if number >= max(LEAST_CLASS_PHOTOS, WHOLE_CLASS * sizes[old]) and new in yardstick.classes
    ]
    is_mended = (then.predicted == now.labels) | now.is_right
    is_spoilt = ((then.predicted == then.labels) | (now.predicted == then.labels)) & ~is_mended
    spoilt, mended = int(is_spoilt.sum()), int(is_mended.sum())
    if whole:
        yield Finding(False, f"{seen}, so that {some(sorted(set(whole)))} would mean something else.", (UNDO,))
    elif spoilt - mended >= LEAST_SPOILT * shared and chance_of_losses(is_spoilt, is_mended, now.groups) < CHANCE:
        text = f"{seen}. Held-out predictions side with the old label for {spoilt:,}, and with the new for {mended:,}."
        yield Finding(False, text, (UNDO, remedies.MEND_LABELS))
    elif spoilt or mended:
        yield Finding(
            True, f"{seen}. Held-out predictions side with {mended:,} of the changes, and against {spoilt:,}."
        )
    else:
        yield Finding(None, f"{seen}, and no held-out prediction speaks for or against that.")
