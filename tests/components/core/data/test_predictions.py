import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics as reference

from photomill.components.core.data import predictions


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1))
def test_figures_match_scikit_learn(pairs):
    truth, predicted = np.array(pairs).T
    ours = predictions.per_class(truth, predicted, list("abcd")).values()
    theirs = reference.precision_recall_fscore_support(
        truth, predicted, labels=range(4), average=None, zero_division=np.nan
    )
    for row, precision, recall, f1, photos in zip(ours, *theirs, strict=True):
        expected = [precision, recall, f1 if photos else np.nan, photos]
        assert np.array([getattr(row, key) for key in ("precision", "recall", "f1", "photos")], float) == pytest.approx(
            expected, nan_ok=True
        )
    matrix = reference.confusion_matrix(truth, predicted, labels=range(4))
    assert predictions.confusion(truth, predicted) == [
        (*cell, matrix[cell]) for cell in zip(*matrix.nonzero(), strict=True)
    ]


@given(st.integers(0, 60), st.integers(1, 60))
def test_the_interval_matches_scipy(wins, losses):
    test = binomtest(wins, wins + losses)
    assert predictions.wilson_interval(wins, wins + losses) == pytest.approx(
        test.proportion_ci(method="wilson"), abs=1e-6
    )


@given(st.lists(st.booleans(), min_size=1), st.integers(1, 6))
def test_copies_do_not_narrow_the_interval(answers, copies):
    correct, groups = np.repeat(answers, copies), np.repeat(np.arange(len(answers)), copies)
    low, high = predictions.grouped_interval(correct, groups, False)
    assert (low, high) == pytest.approx(predictions.wilson_interval(sum(answers), len(answers)))
    wider = predictions.grouped_interval(correct, groups, True)
    assert wider[1] - wider[0] > high - low


def test_suspicion_is_over_a_half_when_another_class_is_likelier():
    found = predictions.outcomes_of(np.log([[0.7, 0.2, 0.1]] * 2), np.array([0, 2]))
    assert np.array(found.tolist()) == pytest.approx(
        np.array([(0, 0.7, -np.log(0.7), 0.25), (0, 0.7, -np.log(0.1), 0.8)])
    )


def test_calibration_error():
    figures = predictions.calibration(np.array([1.0, 0.9, 0.55, 0.55]), np.array([True, False, True, True]))
    assert figures.error == pytest.approx(0.45)
