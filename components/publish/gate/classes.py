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
# Of the photos that a new class and an old one take from each other, a model that tells them apart gets more right.
TOLD_APART = 0.8
CHANCE = 0.01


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
    sizes = Counter(ledger.labels.tolist())
    missing = [name for name in served.yardstick.classes if name not in present]
    if lost := [name for name in missing if not 0 < sizes[name] < LEAST_PHOTOS]:
        retire = remedies.rename(dict.fromkeys(lost), case.scope, f"To retire {some(lost)}")
        text = f"The served model knows classes that this one does not: {some(lost)}."
        yield Finding(False, text, (remedies.RESTORE, retire))
    elif served.renumbered:
        yield Finding(False, f"It would change the ids of {some([*served.renumbered])}. The next run will keep them.")
    elif missing:
        yield Finding(True, f"The classes that it drops had fewer than {LEAST_PHOTOS} photos: {some(missing)}.")


def new(case: Case, served: Served) -> Iterator[Finding]:
    yardstick, ours = served.yardstick, case.ours
    names = sorted(set(ours.labels.tolist()) - set(yardstick.classes))
    answered, answers = ours.beside(Ledger.joined([yardstick.ledger, served.answers]))
    distinct, unjudged = [], []
    for name in names:
        said = answers.predicted[(answered.labels == name) & answers.is_judged]
        if len(said) < LEAST_PHOTOS:
            unjudged.append(name)
            continue
        old, number = Counter(said.tolist()).most_common(1)[0]
        if not _is_taken_for(old, number, len(said), yardstick.ledger) or _stands_apart(name, old, case, served):
            distinct.append(name)
            continue
        seen = f"version {yardstick.number} takes {number:,} of its {count(len(said), 'photo')} for that"
        days = ours.days[ours.labels == name]
        since = f", which begins on {min(days)}," if min(days) else ""
        merge = remedies.rename({name: old}, case.scope, f"To read {name} as {old}")
        switch = remedies.rename({old: name}, case.scope, f"To call them both {name}")
        yield Finding(False, f"The class {name}{since} looks like {old} under a new name: {seen}.", (merge, switch))
    if distinct:
        yield Finding(True, f"The new classes differ from the old ones: {some(distinct)}.")
    if unjudged:
        yield Finding(None, f"Too few photos show whether these classes are really new: {some(unjudged)}.")


def _is_taken_for(old: str, number: int, among: int, ledger: Ledger) -> bool:
    """Whether the served model gives that answer about as often as for the old class's own photos."""
    own = ledger[(ledger.labels == old) & ledger.is_judged]
    missed = float((~own.is_right).mean()) if len(own) else 0
    return 2 * number > among and chance_of_so_many(among - number, among, missed, len(own)) > CHANCE


def _stands_apart(name: str, old: str, case: Case, served: Served) -> bool:
    """A real class can resemble an old one. Then the candidate tells them apart, and the old one goes on."""
    ours = case.ours
    if old not in ours.labels:
        return False
    pair = ours[np.isin(ours.labels, [name, old]) & np.isin(ours.predicted, [name, old])]
    shares = [pair.is_right[pair.labels == label] for label in (name, old)]
    # Without predictions for both there is nothing to hold against it.
    if all(map(len, shares)) and np.mean([share.mean() for share in shares]) < TOLD_APART:
        return False
    added, before = served.answers, served.yardstick.ledger
    others = added[np.isin(added.labels, served.yardstick.classes)]
    if old in others.labels or not len(others):
        return True
    # A change of camera along with the name would also tell them apart, but the old name would have stopped.
    return (1 - (before.labels == old).mean()) ** weights(others.groups).sum() > CHANCE / 10
