"""Whether the labels that came after the served version can be believed.

The served model has seen none of them, so it should disagree with them about as often as it did with its own
held-out photos. A swap or a scramble makes it disagree far more.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr, ndtri

from ...core.data.ledger import Ledger
from ...core.runtime.progress import count, some
from . import remedies
from .case import Case, Finding, Served
from .chances import guessed_accuracy
from .regression import unsettling
from .usual import Usual

# In standard errors: the surprise that is enough alone, and the sum of it and the harm to trusted labels that is.
CLEAR, CLEAR_WITH_HARM, MOST_HARM = 3.5, 4.5, 2
# The disagreement must also exceed the usual by this share of the photos.
LEAST_EXCESS = 0.1
# Under new conditions a model keeps a third of its skill, or loses less than this much of it.
MOST_SKILL_LOST = 0.5
LEAST_PHOTOS = 5


def believable(case: Case, served: Served) -> Iterator[Finding]:
    yardstick, usual = served.yardstick, Usual(served.yardstick.ledger)
    answers = served.answers[np.isin(served.answers.labels, yardstick.classes)]
    if not len(answers):
        return
    if len(answers) < LEAST_PHOTOS or not usual:
        yield Finding(None, f"There is too little to judge {count(len(answers), 'new label')} by.")
        return
    harm = max(unsettling(case, version) for version in (yardstick, case.best) if version)
    limit = min(CLEAR, CLEAR_WITH_HARM - min(harm, MOST_HARM))
    days = [answers[answers.days == day] for day in np.unique(answers.days)]
    bad = [part for day in days if (part := _doubted(day, case.ours, usual, _for_each(limit, len(days))))]
    if not bad and len(days) > 1 and (part := _doubted(answers, case.ours, usual, limit)):
        bad = [part]
    skip = remedies.skip({day for part in bad for day in part.days.tolist()}, case.scope)
    for part in bad:
        yield Finding(False, _disagreement(part, yardstick.number, usual.missed(part)), (*skip, remedies.MEND_LABELS))
    if not bad:
        agreed = f"agrees with {answers.is_right.sum():,} of {count(len(answers), 'new label')}"
        text = f"Version {yardstick.number} {agreed}, where {1 - usual.missed(answers):.0%} is usual"
        yield Finding(True, f"{text}, and they show no swap or scramble.")


def _for_each(limit: float, tries: int) -> float:
    """The limit at which chance fools one of so many tries no more often than a single try at `limit`."""
    return float(-ndtri(ndtr(-limit) / tries))


def _doubted(answers: Ledger, ours: Ledger, usual: Usual, limit: float) -> Ledger | None:
    """The part of these photos whose labels go against the served model most clearly, if any does."""
    parts = [answers[np.isin(answers.labels, names)] for names in _suspect_classes(answers)]
    limits = [limit, *[_for_each(limit, len(np.unique(answers.labels)))] * len(parts)]
    found = [
        (surprise, part)
        for part, least in zip([answers, *parts], limits, strict=True)
        if usual.excess(part) >= LEAST_EXCESS and (surprise := usual.surprise(part)) > least
    ]
    found.sort(key=lambda pair: -pair[0])
    return next((part for _, part in found if not _has_only_drifted(part, answers, ours, usual)), None)


def _suspect_classes(answers: Ledger) -> list[list[str]]:
    """Each class that is often taken for another, alone and with that other."""
    mistakes, found = answers[~answers.is_right], {}
    for (label, answer), number in _confusions(mistakes).most_common():
        if number > 1 and label not in found:
            found[label] = answer
    pairs = {tuple(sorted(pair)) for pair in found.items()}
    return [*([label] for label in found), *map(list, sorted(pairs))]


def _has_only_drifted(part: Ledger, day: Ledger, ours: Ledger, usual: Usual) -> bool:
    """New conditions mislead the served model too. But then it keeps some skill, and the candidate learns them."""
    guessed, lost = guessed_accuracy(day.labels, day.predicted), usual.excess(day)
    if _swapped(day) or lost > max(2 * (day.is_right.mean() - guessed), MOST_SKILL_LOST * (1 - guessed)):
        return False
    relearnt = ours.beside(part)[0]
    relearnt = relearnt[relearnt.is_judged]
    return bool(len(relearnt)) and usual.excess(relearnt) < usual.excess(part) / 2


def _confusions(answers: Ledger) -> Counter[tuple[str, str]]:
    return Counter(zip(answers.labels.tolist(), answers.predicted.tolist(), strict=True))


def _swapped(answers: Ledger) -> list[tuple[str, str]]:
    """Pairs of classes of which each is mostly taken for the other."""
    cells, sizes = _confusions(answers), Counter(answers.labels.tolist())
    mostly = {cell for cell, number in cells.items() if number > 1 and 2 * number > sizes[cell[0]]}
    return sorted((label, answer) for label, answer in mostly if label < answer and (answer, label) in mostly)


def _disagreement(part: Ledger, version: int, usual: float) -> str:
    days, mistakes = sorted(set(part.days.tolist()) - {""}), part[~part.is_right]
    when = f"The labels of {some(days)}" if days else "The new labels"
    if swapped := _swapped(part):
        what = f"seem to swap {some([' and '.join(pair) for pair in swapped], 3)}"
    else:
        what = "go against the served model"
    cells = [
        f"{number:,} labelled {label} as {answer}" for (label, answer), number in _confusions(mistakes).most_common(3)
    ]
    names = np.unique(part.labels).tolist()
    which = f" labelled {' or '.join(names)}" if len(names) <= 2 else ""
    seen = f"version {version} disagrees with {len(mistakes):,} of {len(part):,}{which}, where {usual:.0%} is usual"
    return f"{when} {what}: {seen}. It sees {', '.join(cells)}."
