import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from photomill.components.models.trained import apply_head, log_softmax
from photomill.components.train.calibration import fit_temperature
from photomill.components.train.probe import Labelled, fit_probe
from photomill.components.train.suspects import suspect_labels


def clusters(seed, sizes, spread=1.0):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(0, spread, (len(labels), 20))
    return Labelled(np.float32(5 + 2 * np.eye(20)[labels] + noise), labels)


def test_the_probe_is_as_good_as_scikit_learn():
    train, held_out, test = clusters(0, [200] * 4), clusters(1, [50] * 4), clusters(2, [1000] * 4)
    probe = fit_probe(train, held_out, np.zeros(4, np.float32), 100, None)
    accuracy = (apply_head(probe.head, test.features).argmax(1) == test.labels).mean()
    assert accuracy > LogisticRegression(max_iter=500).fit(*train).score(*test) - 0.01
    assert probe.l2 == min(probe.tried, key=lambda fit: fit["eval_loss"])["l2"]


def test_a_rare_class_is_not_ignored():
    train, held_out, test = clusters(0, [3000, 30]), clusters(1, [400, 4]), clusters(2, [0, 1000])

    def recall(offsets):
        return (
            apply_head(fit_probe(train, held_out, np.float32(offsets), 100, None).head, test.features).argmax(1) == 1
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


def test_wrong_labels_are_found():
    features, labels = clusters(0, [100] * 3, spread=0.3)
    labels[[5, 150]] = 2, 0
    assert {suspect[:2] for suspect in suspect_labels(features, labels, 3)} == {(5, 0), (150, 1)}
