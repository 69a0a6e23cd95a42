"""Chooses among views in two rounds: all of them on a few photos, and the promising ones on more."""

from collections.abc import Callable
from typing import NamedTuple

from ...core.models.views import View
from .candidates import cost

# What the views of the second round may cost together. With the first, a run takes under ten times the usual.
BUDGET = 8


class Round(NamedTuple):
    loss: Callable[[tuple[View, ...]], float]
    chance: float
    """A smaller difference between two losses means nothing."""


def shortlist(usual: View, further: list[View], first: Round) -> list[View]:
    """The view to build on, and then those that may add to it, best first."""
    turned = usual.model_copy(update={"both_ways": True})
    base = turned if first.loss((usual,)) - first.loss((turned,)) > first.chance else usual
    views = [base]
    for view in sorted(further, key=lambda view: first.loss((base, view))):
        is_loser = first.loss((base, view)) - first.loss((base,)) > first.chance
        if not is_loser and sum(cost(other, usual) for other in (*views, view)) <= BUDGET:
            views.append(view)
    return views


def choose(shortlisted: list[View], second: Round) -> tuple[View, ...]:
    """Each view has to earn its place, since it slows every later day and every answer."""
    best = (shortlisted[0],)
    for view in shortlisted[1:]:
        if second.loss(best) - second.loss((*best, view)) > second.chance:
            best = (*best, view)
    return best[1:] if best[1:] and second.loss(best[1:]) - second.loss(best) <= second.chance else best
