"""Whether a model is worse than a version, on labels that can be trusted.

Labels that came after the version are no evidence for the model: it has learnt from their like, right or wrong.
"""

import numpy as np

from ...core.data.ledger import Ledger
from ...core.runtime.progress import count
from ...core.settings import GateSettings
from . import remedies
from .case import Case, Finding, Served, Yardstick
from .chances import chance_of_losses, rise

# A net loss below this share of the photos is not worth keeping a day's photos out for, however sure it is.
LEAST_LOSS = 0.02
# With this share of photos and labels in common, a run with other settings is a trial of those settings.
TRIAL_SHARE = 0.95
# Fewer photos can show that a model is much worse, but not that it is as good.
LEAST_PHOTOS = 30
SAME_PHOTOS = "which had these photos and other settings"


def against_served(case: Case, served: Served, settings: GateSettings) -> Finding:
    name, ledger = "the served model", served.yardstick.ledger
    ours, theirs = _trusted(case.ours, served.yardstick)
    has_same_photos = len(ours) >= TRIAL_SHARE * max(len(case.ours), len(ledger))
    is_trial = served.has_other_settings and has_same_photos and settings.significance > 0
    # Cross-validation and a test split give figures that do not compare.
    are_alike = case.ours.is_own.all() == ledger.is_own.all()
    if is_trial and are_alike and case.accuracy < served.yardstick.accuracy:
        scores = f"it scores {case.accuracy:.1%} against {served.yardstick.accuracy:.1%}"
        return Finding(False, f"It is worse than {name}, {SAME_PHOTOS}: {scores}.", (remedies.TRIAL,))
    ours, theirs = _comparable(ours, theirs, served.yardstick)
    if len(ours):
        finding = compared(ours, theirs, name, "trusted photo", settings, is_trial)
        return finding._replace(remedies=(remedies.TRIAL,) if served.has_other_settings else ())
    # Without trusted labels, new ones can still speak against the model.
    ours, theirs = case.ours.beside(served.answers)
    rows = ours.is_own & np.isin(ours.labels, served.yardstick.classes)
    finding = compared(ours[rows], theirs[rows], name, "new photo", settings)
    if finding.passed is False:
        return finding
    return Finding(None, "No trusted photo is held out from both it and the served model, so they were not compared.")


def against_best(case: Case, best: Yardstick, settings: GateSettings) -> Finding:
    ours, theirs = _comparable(*_trusted(case.ours, best), best)
    return compared(ours, theirs, f"version {best.number}, the best recent one", "trusted photo", settings)


def unsettling(case: Case, yardstick: Yardstick) -> float:
    """By how many standard errors the model doubts trusted labels more than the version did.

    Wrong labels do this long before they cost a clear number of photos.
    """
    ours, theirs = _trusted(case.ours, yardstick)
    rows = ours.is_judged & theirs.is_judged & ~(ours.is_leaked | theirs.is_leaked)
    rows &= np.isin(ours.predicted, yardstick.classes)
    return rise((ours.suspicion - theirs.suspicion)[rows], ours.groups[rows])


def compared(
    ours: Ledger, theirs: Ledger, name: str, noun: str, settings: GateSettings, is_trial: bool = False
) -> Finding:
    if not len(ours):
        return Finding(None, f"No {noun} can compare it with {name}.")
    is_loss, is_win = theirs.is_right & ~ours.is_right, ours.is_right & ~theirs.is_right
    losses, wins, chance = int(is_loss.sum()), int(is_win.sum()), chance_of_losses(is_loss, is_win, ours.groups)
    changes = f"on the same {count(len(ours), noun)} it fixes {wins:,} and breaks {losses:,}"
    if chance < settings.significance and losses - wins >= LEAST_LOSS * len(ours):
        return Finding(False, f"It is worse than {name}: {changes} (p = {chance:.2g}).")
    if is_trial and losses > wins:
        return Finding(False, f"It is worse than {name}, {SAME_PHOTOS}: {changes}.")
    if len(ours) < LEAST_PHOTOS:
        return Finding(None, f"Too few photos compare it with {name}: {changes}.")
    return Finding(True, f"It is {'no worse' if wins >= losses else 'not clearly worse'} than {name}: {changes}.")


def _trusted(ledger: Ledger, yardstick: Yardstick) -> tuple[Ledger, Ledger]:
    """The photos whose labels stood when the version was published, and still do."""
    ours, theirs = ledger.beside(yardstick.ledger)
    stands = ours.labels == theirs.labels
    return ours[stands], theirs[stands]


def _comparable(ours: Ledger, theirs: Ledger, yardstick: Yardstick) -> tuple[Ledger, Ledger]:
    """Without photos on which either model has had help from a relative that the other has not."""
    pairs = ours.groups.astype(np.int64) * (theirs.groups.max(initial=0) + 1) + theirs.groups
    shared, ours_alone, theirs_alone = map(_group_sizes, (pairs, ours.groups, theirs.groups))
    is_leaked = ours.is_leaked | theirs.is_leaked
    is_alike = (ours.is_test & theirs.is_test) | ((shared == ours_alone) & (shared == theirs_alone))
    # An answer that names a new class is no mistake that the version could have made. The new class has its own check.
    rows = ours.is_own & theirs.is_own & is_alike & np.isin(ours.predicted, yardstick.classes)
    if (rows & ~is_leaked).any():
        rows &= ~is_leaked
    return ours[rows], theirs[rows]


def _group_sizes(groups: np.ndarray) -> np.ndarray:
    _, rows, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return sizes[rows]
