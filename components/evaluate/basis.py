"""Decides which photos the figures rest on, so that they hold for new photos."""

from typing import NamedTuple

import numpy as np

from ..core.data.reports import Basis

# Fewer independent test photos leave the accuracy uncertain by over two points, and rare classes without scores.
LEAST_TEST_GROUPS = 1000


class Evidence(NamedTuple):
    """A row per photo."""

    is_test: np.ndarray
    is_judged: np.ndarray
    is_right: np.ndarray
    groups: np.ndarray

    @property
    def is_leaked(self) -> np.ndarray:
        """In test, and related to a photo that the model was fitted on."""
        return self.is_test & np.isin(self.groups, self.groups[~self.is_test])


def choose_basis(evidence: Evidence, is_test_given: bool, folds_are_of_the_model: bool) -> tuple[Basis, np.ndarray]:
    """The basis, and whether each photo counts."""
    is_test, is_judged, is_right, groups = evidence
    if is_test_given:
        return "given_test", is_test
    is_fresh, is_folded = is_test & ~evidence.is_leaked, is_judged & ~is_test
    least_groups = LEAST_TEST_GROUPS if folds_are_of_the_model else 1
    if 2 * is_fresh.sum() >= is_test.sum() and len(np.unique(groups[is_fresh])) >= least_groups:
        return "test", is_fresh
    if not is_folded.any():
        return "test", is_fresh if is_fresh.any() else is_test
    # Another head's figure may stand in for an inflated test split, but must not hide a model that fails even there.
    if folds_are_of_the_model or is_right[is_folded].mean() <= is_right[is_test].mean():
        return "cross_validation", is_fresh | is_folded
    return "test", is_test
