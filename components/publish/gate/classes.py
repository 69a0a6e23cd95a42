"""Whether the classes are still the served model's, and whether a new one is really new."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from ...core.data.ledger import Ledger
from ...core.runtime.progress import count, some
from . import remedies
from .case import Case, Finding, Served
from .chances import chance_of_so_many, weights

# A class with fewer photos cannot be learnt or judged, so it is not missed either.
LEAST_PHOTOS = 5
# Nor is one with fewer than this that the served model never got right.
LEAST_UNLEARNT_PHOTOS = 20
# Of the photos that a new class and an old one take from each other, a model that tells them apart gets more right.
TOLD_APART = 0.8
# A model recognises a class if it gives that answer for this much more of its photos than of the others.
RECOGNISED = 0.65
JUDGED_PHOTOS, LEAST_SUBJECTS, CHANCE = 8, 3, 0.01
# A new class with enough photos to be learnt may take this share of the trusted ones, and more if it is precise.
ENOUGH_PHOTOS, MOST_TAKEN, PRECISE = 30, 0.03, 0.7


def cut_short(case: Case) -> Iterator[Finding]:
    """A file that was only half copied can end in the middle of a label."""
    sizes, known = Counter(case.ours.labels.tolist()), case.served.yardstick.classes if case.served else []
    whole = [name for name, size in sizes.most_common() if size >= LEAST_PHOTOS]
    # A number is the start of many another.
    for name in (name for name, size in sizes.items() if size == 1 and name not in known and not name[-1].isdigit()):
        if longer := next((other for other in whole if other.startswith(name)), None):
            advice = "If a file was still being copied, run again once it is whole"
            text = f"The class {name} has one photo, and its name looks like {longer} cut short."
            yield Finding(False, text, (advice, remedies.rename({name: longer}, case.scope, "To take them as one")))


def kept(case: Case, served: Served) -> Iterator[Finding]:
    ledger, present = served.yardstick.ledger, set(case.ours.labels.tolist())
    sizes, learnt = Counter(ledger.labels.tolist()), set(ledger.labels[ledger.is_right & ~ledger.is_leaked].tolist())
    missing = [name for name in served.yardstick.classes if name not in present]
    least = {name: LEAST_PHOTOS if name in learnt else LEAST_UNLEARNT_PHOTOS for name in missing}
    left_out = set(sizes) - set(case.scope.expected_of(ledger).labels.tolist())
    if lost := [name for name in missing if not (0 < sizes[name] < least[name] or name in left_out)]:
        retire = remedies.rename(dict.fromkeys(lost), case.scope, f"To retire {some(lost)}")
        text = f"The served model knows classes that this one does not: {some(lost)}."
        yield Finding(False, text, (remedies.RESTORE, retire))
    elif served.renumbered:
        yield Finding(False, f"It would change the ids of {some([*served.renumbered])}. The next run will keep them.")
    elif missing:
        text = "It drops classes that had too few photos to be learnt, or only on days that are left out now"
        yield Finding(True, f"{text}: {some(missing)}.")


def new(case: Case, served: Served) -> Iterator[Finding]:
    yardstick, ours = served.yardstick, case.ours
    # A class that came with too few photos to be judged is new until it has enough.
    before, now = Counter(yardstick.ledger.labels.tolist()), Counter(ours.labels.tolist())
    names = sorted(name for name in now if name not in yardstick.classes or before[name] < JUDGED_PHOTOS <= now[name])
    if not names:
        return
    answered, answers = ours.beside(Ledger.joined([yardstick.ledger, served.answers]))
    distinct, unjudged = [], []
    for name in names:
        rows = (answered.labels == name) & answers.is_judged
        said = answers.predicted[rows].tolist()
        if len(said) < JUDGED_PHOTOS or len(np.unique(answered.groups[rows])) < LEAST_SUBJECTS:
            unjudged.append(name)
            continue
        old, number = Counter(said).most_common(1)[0]
        is_alike = old != name and _is_taken_for(old, number, len(said), yardstick.ledger)
        is_twin = is_alike and _is_twin(name, old, case, served)
        if not is_twin:
            (unjudged if is_twin is None else distinct).append(name)
            continue
        seen = f"version {yardstick.number} takes {number:,} of its {count(len(said), 'photo')} for that"
        first_day = min(ours.days[ours.labels == name])
        since = f", which begins on {first_day}," if first_day else ""
        merge = remedies.rename({name: old}, case.scope, f"To read {name} as {old}")
        switch = remedies.rename({old: name}, case.scope, f"To call them both {name}")
        yield Finding(False, f"The class {name}{since} looks like {old} under a new name: {seen}.", (merge, switch))
    if distinct:
        yield Finding(True, f"The new classes differ from the old ones: {some(distinct)}.")
    if unjudged:
        yield Finding(None, f"There is too little to show whether these classes are really new: {some(unjudged)}.")


def mixed(case: Case, served: Served) -> Iterator[Finding]:
    """A folder such as `unsorted` is no class. A model that learns it as one gives that answer for the old classes."""
    ours, theirs = case.ours.beside(served.yardstick.ledger)
    is_trusted = (ours.labels == theirs.labels) & ours.is_judged & theirs.is_judged
    taken = Counter(ours.predicted[is_trusted & theirs.is_right].tolist())
    for name in sorted(taken.keys() - {*served.yardstick.classes}):
        is_learnable = (case.ours.labels == name).sum() >= ENOUGH_PHOTOS
        is_precise = case.ours.is_right[case.ours.predicted == name].mean() >= PRECISE
        if is_learnable and not is_precise and taken[name] >= max(LEAST_PHOTOS, MOST_TAKEN * is_trusted.sum()):
            seen = f"this model gives that answer for {taken[name]:,} trusted photos that the served one gets right"
            retire = remedies.rename({name: None}, case.scope, f"To leave {name} out")
            yield Finding(False, f"The new class {name} seems to hold photos of the others: {seen}.", (retire,))


def _is_taken_for(old: str, number: int, among: int, ledger: Ledger) -> bool:
    """Whether the served model gives that answer about as often as for the old class's own photos."""
    own = ledger[(ledger.labels == old) & ledger.is_judged]
    missed = float((~own.is_right).mean()) if len(own) else 0
    return 2 * number >= among and chance_of_so_many(among - number, among, missed, len(own)) > CHANCE


def _is_twin(name: str, old: str, case: Case, served: Served) -> bool | None:
    """A real class can resemble an old one. But then the old one goes on, and the candidate tells them apart.

    None if it cannot, and the served model has trouble telling the old one from the others too.
    """
    if _has_stopped(name, old, case, served):
        return True
    pair = case.ours[np.isin(case.ours.labels, [name, old]) & np.isin(case.ours.predicted, [name, old])]
    hits = [pair.is_right[pair.labels == label] for label in (name, old)]
    if all(map(len, hits)) and np.mean([hit.mean() for hit in hits]) >= TOLD_APART:
        return False
    before = served.yardstick.ledger[served.yardstick.ledger.is_judged]
    is_old, is_answer = before.labels == old, before.predicted == old
    found, claimed = (is_answer[rows].sum() / max(1, rows.sum()) for rows in (is_old, ~is_old))
    return True if all(map(len, hits)) and found - claimed >= RECOGNISED else None


def _has_stopped(name: str, old: str, case: Case, served: Served) -> bool:
    """Whether the old name is gone, or is missing from more photos than chance allows since the new one began."""
    if old not in case.ours.labels:
        return True
    added, before = served.answers, served.yardstick.ledger
    since = added[added.days >= min(case.ours.days[case.ours.labels == name])]
    others = since[np.isin(since.labels, served.yardstick.classes)]
    # A day that brings only the new class says nothing of the old one.
    if old in others.labels or not len(others):
        return False
    witnesses = weights(since.groups[(since.labels == name) | np.isin(since.labels, others.labels)]).sum()
    return bool((1 - (before.labels == old).mean()) ** witnesses < CHANCE)
