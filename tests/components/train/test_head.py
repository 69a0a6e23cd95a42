import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from photomill.components.core.models.trained import apply_head, log_softmax
from photomill.components.train.calibration import fit_temperature
from photomill.components.train.probe import Fitting, Labelled, Spread, fit_probe
from photomill.components.train.sampling import sample_of


def clusters(seed, sizes, spread=1.0):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(0, spread, (len(labels), 20))
    return Labelled(np.float32(5 + 2 * np.eye(20)[labels] + noise), labels)


def test_the_probe_is_as_good_as_scikit_learn():
    train, held_out, test = clusters(0, [200] * 4), clusters(1, [50] * 4), clusters(2, [1000] * 4)
    head, stage = fit_probe(train, Fitting(held_out, Spread(train.features), np.zeros(4, np.float32), 100), None)
    accuracy = (apply_head(head, test.features).argmax(1) == test.labels).mean()
    assert accuracy > LogisticRegression(max_iter=500).fit(*train).score(*test) - 0.01
    assert stage.l2 == min(stage.tried, key=lambda fit: fit["eval_loss"])["l2"]


def test_a_rare_class_is_not_ignored():
    train, held_out, test = clusters(0, [3000, 30]), clusters(1, [400, 4]), clusters(2, [0, 1000])

    def recall(offsets):
        return (
            apply_head(
                fit_probe(train, Fitting(held_out, Spread(train.features), np.float32(offsets), 100), None)[0],
                test.features,
            ).argmax(1)
            == 1
        ).mean()

    assert recall([0, 0]) < 0.6
    assert recall(np.log([1, 0.01])) > 0.75


def test_the_temperature_undoes_overconfidence():
    random = np.random.default_rng(0)
    logits = np.float32(random.normal(0, 2, (5000, 5)))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature(3 * logits, labels)[0] == pytest.approx(3, rel=0.06)


def test_a_faultless_eval_split_does_not_give_certainty():
    logits, labels = np.float32([[4, 0]] * 18), np.zeros(18, int)
    assert np.exp(log_softmax(logits / fit_temperature(logits, labels)[0]))[0, 0] == pytest.approx(0.95, abs=0.005)


@given(st.integers(0, 999), st.integers(2, 6), st.sampled_from([0.03, 0.3]), st.sampled_from([1e-3, 1, 1e3]))
def test_the_fit_reaches_the_optimum_that_scikit_learn_finds(seed, classes, l2, unit):
    features, labels = clusters(seed, [30] * classes)
    mixed = np.float32(features @ np.random.default_rng(seed).normal(0, unit, (20, 40)))
    train, spread = Labelled(mixed, labels), Spread(mixed)
    history = fit_probe(train, Fitting(train, spread, np.zeros(classes, np.float32), 100), l2)[1].history
    scaled = np.float64(mixed - spread.mean) / np.sqrt(spread.variance)
    # With two classes it fits one column of weights where we fit two, which halves the penalty.
    reference = LogisticRegression(alpha=2 * l2 * len(labels) / (1 + (classes == 2)), tol=1e-8, max_iter=999)
    scores = reference.fit(scaled, labels).predict_log_proba(scaled)
    assert history[-1]["loss"] == pytest.approx(-scores[range(len(labels)), labels].mean(), rel=0.05)


@pytest.mark.parametrize("features", [np.ones((30, 8)), np.arange(30)[:, None] * np.ones(500)])
def test_features_that_hardly_vary_still_give_a_head(features):
    train = Labelled(np.float32(features), np.arange(30) // 15)
    head, _ = fit_probe(train, Fitting(train, Spread(train.features), np.zeros(2, np.float32), 100), 0.0)
    assert np.isfinite(apply_head(head, train.features)).all()


def test_a_large_set_chooses_on_a_sample_and_fits_on_all():
    sizes = [15_000, 15_000, 2]
    train, held_out, test = clusters(0, sizes), clusters(1, [1000, 1000, 1]), clusters(2, [3000] * 3)
    offsets = np.float32(np.log(np.divide(sizes, 15_000)))
    head, stage = fit_probe(train, Fitting(held_out, Spread(train.features), offsets, 100), None)
    direct_head, direct = fit_probe(train, Fitting(held_out, Spread(train.features), offsets, 100), stage.l2)
    assert stage.history[-1]["loss"] == pytest.approx(direct.history[-1]["loss"], rel=0.005)
    ours, theirs = (apply_head(fit, test.features).argmax(1) == test.labels for fit in (head, direct_head))
    assert ours.mean() > theirs.mean() - 0.02


@given(st.lists(st.integers(1, 300), max_size=6), st.integers(1, 200))
def test_a_sample_has_every_class_in_proportion(sizes, photos):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    rows = sample_of(labels, photos)
    assert len(set(rows)) == len(rows)
    for size, taken in zip(sizes, np.bincount(labels[rows]), strict=True):
        assert taken > 0 and abs(taken - size * min(1, photos / len(labels))) <= 2
