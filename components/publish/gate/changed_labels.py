"""Whether labels that have changed since a version were corrected or spoilt."""

from collections import Counter
from collections.abc import Iterator

from ...core.runtime.progress import count, some
from . import remedies
from .case import Case, Finding, Yardstick
from .chances import rise

# A person may well overrule a model on a few photos.
LEAST_SPOILT = 0.02
# In standard errors: how much more the new labels must be doubted than the old ones were.
CLEAR = 2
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
    is_judged = now.is_judged & then.is_judged
    changes = (now.suspicion - then.suspicion)[is_judged]
    spoilt, mended = int((changes > 0).sum()), int((changes <= 0).sum())
    fit = f"{mended:,} of them fit held-out predictions better than before, and {spoilt:,} worse"
    if whole:
        yield Finding(False, f"{seen}, so that {some(sorted(set(whole)))} would mean something else.", (UNDO,))
    elif not len(changes):
        yield Finding(None, f"{seen}, and no held-out prediction speaks for or against that.")
    else:
        is_spoilt = spoilt - mended >= LEAST_SPOILT * shared and rise(changes, now.groups[is_judged]) > CLEAR
        yield Finding(not is_spoilt, f"{seen}. {fit}.", (UNDO, remedies.MEND_LABELS))
