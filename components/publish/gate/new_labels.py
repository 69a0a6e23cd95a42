"""Whether the labels that came after the served version can be believed.

The served model has seen none of them, so it should disagree with them about as often as it did with its own
held-out photos. A swap or a scramble makes it disagree far more.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.data.ledger import Ledger
from ...core.runtime.progress import count, some
from . import remedies
from .case import Case, Finding, Served
from .chances import chance_of_so_many, guessed_accuracy, weights

# How often a sound day may seem bad. It is shared among all the parts that are looked at.
CHANCE = 0.01
# The disagreement must exceed the usual by this share of the photos.
LEAST_EXCESS = 0.1
SUSPICIOUS = 0.7
LEAST_PHOTOS = 5


class Excess(NamedTuple):
    share: float
    usual: float
    chance: float

    def is_clear(self, chance: float) -> bool:
        return self.share - self.usual >= LEAST_EXCESS and self.chance < chance


class Usual:
    """How often a version's held-out predictions went against the labels of each class."""

    def __init__(self, ledger: Ledger, least_suspicion: float) -> None:
        self._least_suspicion, judged = least_suspicion, ledger[ledger.is_judged & ~ledger.is_leaked]
        weight, is_against = weights(judged.groups), self._is_against(judged)
        self._overall = float(weight @ is_against / weight.sum()) if len(judged) else 0.5
        names, rows = np.unique(judged.labels, return_inverse=True)
        self._groups = dict(zip(names.tolist(), np.bincount(rows, weight), strict=True))
        self._against = dict(zip(names.tolist(), np.bincount(rows, weight * is_against), strict=True))

    def excess(self, photos: Ledger) -> Excess:
        weight = weights(photos.groups)
        names, rows = np.unique(photos.labels, return_inverse=True)
        mix = np.bincount(rows, weight) / weight.sum()
        # One more group at the overall share gives a class without held-out photos something to go by.
        groups = np.array([self._groups.get(name, 0) + 1 for name in names.tolist()])
        against = np.array([self._against.get(name, 0) + self._overall for name in names.tolist()])
        usual, seen = float(mix @ (against / groups)), float(weight @ self._is_against(photos))
        chance = chance_of_so_many(seen, weight.sum(), usual, 1 / (mix**2 / groups).sum())
        return Excess(seen / weight.sum(), usual, chance)

    def _is_against(self, photos: Ledger) -> np.ndarray:
        return ~photos.is_right & (photos.suspicion >= self._least_suspicion)


def believable(case: Case, served: Served) -> Iterator[Finding]:
    yardstick = served.yardstick
    answers = served.answers[np.isin(served.answers.labels, yardstick.classes)]
    if not len(answers):
        return
    if len(answers) < LEAST_PHOTOS or not yardstick.ledger.is_judged.any():
        yield Finding(None, f"There is too little to judge {count(len(answers), 'new label')} by.")
        return
    # Plain misses show more of a weak model, and confident ones more of a strong one.
    usuals = [Usual(yardstick.ledger, least) for least in (0, SUSPICIOUS)]
    days = [answers[answers.days == day] for day in np.unique(answers.days)]
    chance = CHANCE / len(usuals) / len(days)
    bad = [part for day in days if (part := _doubted(day, case.ours, usuals, chance))]
    if not bad and len(days) > 1 and (part := _doubted(answers, case.ours, usuals, CHANCE / len(usuals))):
        bad = [part]
    for part in bad:
        text = _disagreement(part, yardstick.number, usuals[0].excess(part).usual)
        yield Finding(False, text, (*remedies.skip(part.days.tolist(), case.scope), remedies.MEND_LABELS))
    if not bad:
        agreed, usual = int(answers.is_right.sum()), 1 - usuals[0].excess(answers).usual
        text = f"Version {yardstick.number} agrees with {agreed:,} of {count(len(answers), 'new label')}"
        yield Finding(True, f"{text}, where {usual:.0%} is usual, and they show no swap or scramble.")


def _doubted(answers: Ledger, ours: Ledger, usuals: list[Usual], chance: float) -> Ledger | None:
    """The part of these photos whose labels go against the served model most clearly, if any does."""
    parts = [answers[np.isin(answers.labels, names)] for names in _suspect_classes(answers)]
    # Half of the allowance goes to the whole, and half to all that its classes could have shown.
    allowances = [chance / 2, *[chance / 4 / len(np.unique(answers.labels))] * len(parts)]
    found = []
    for part, allowance in zip([answers, *parts], allowances, strict=True):
        clear = [excess.chance for usual in usuals if (excess := usual.excess(part)).is_clear(allowance)]
        if clear and not _has_only_drifted(part, answers, ours, usuals):
            found.append((min(clear), part))
    return min(found, key=lambda pair: pair[0])[1] if found else None


def _suspect_classes(answers: Ledger) -> list[list[str]]:
    """Each class that is often taken for another, alone and with that other."""
    mistakes, found = answers[~answers.is_right], {}
    for (label, answer), number in _confusions(mistakes).most_common():
        if number > 1 and label not in found:
            found[label] = answer
    pairs = {tuple(sorted(pair)) for pair in found.items()}
    return [*([label] for label in found), *map(list, sorted(pairs))]


def _has_only_drifted(part: Ledger, day: Ledger, ours: Ledger, usuals: list[Usual]) -> bool:
    """New conditions mislead the served model too. But then it keeps some skill, and the candidate learns them."""
    guessed, usual = guessed_accuracy(day.labels, day.predicted), 1 - usuals[0].excess(day).usual
    if _swapped(day) or day.is_right.mean() - guessed < (usual - guessed) / 3:
        return False
    relearnt = ours.beside(part)[0]
    relearnt = relearnt[relearnt.is_judged]
    if not len(relearnt):
        return False
    before, after = usuals[0].excess(part), usuals[0].excess(relearnt)
    return after.share - after.usual < (before.share - before.usual) / 2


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
    seen = f"version {version} disagrees with {len(mistakes):,} of {len(part):,}, where {usual:.0%} is usual"
    return f"{when} {what}: {seen}. It sees {', '.join(cells)}."
