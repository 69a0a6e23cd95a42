"""What the gate is given, and what each of its checks gives back."""

from typing import NamedTuple

import numpy as np

from ...core.data.ledger import Ledger
from ...core.data.reports import Basis, ClassScores


class Finding(NamedTuple):
    passed: bool | None
    """None if the check could not be made."""
    text: str
    remedies: tuple[str, ...] = ()


class Yardstick(NamedTuple):
    """A version, with its classes under today's names."""

    number: int
    accuracy: float
    classes: list[str]
    """The live ones that have not been retired."""
    ledger: Ledger
    """The labels that stood when it was published."""


class Served(NamedTuple):
    yardstick: Yardstick
    answers: Ledger
    """What it says of the candidate's photos that are not in its ledger, or of a sample of them."""
    has_other_settings: bool = False
    renumbered: tuple[str, ...] = ()
    """Its classes to which the candidate gives another id."""


class Trusted(NamedTuple):
    """The photos of `gate.trusted_images`, as each model answers them."""

    ours: Ledger
    served: Ledger | None = None


class Scope(NamedTuple):
    """What the user has chosen to leave out or to rename."""

    first_day: str = ""
    skipped_days: tuple[str, ...] = ()
    renames: tuple[tuple[str, str | None], ...] = ()

    def expected_of(self, ledger: Ledger) -> Ledger:
        """A version's photos that today's settings do not leave out."""
        has_day = (ledger.days >= self.first_day) & ~np.isin(ledger.days, self.skipped_days)
        return ledger[has_day & (ledger.labels != "")]


class Case(NamedTuple):
    ours: Ledger
    accuracy: float
    basis: Basis
    per_class: dict[str, ClassScores]
    served: Served | None = None
    best: Yardstick | None = None
    """The best recent version, unless that is the served one."""
    trusted: Trusted | None = None
    scope: Scope = Scope()
