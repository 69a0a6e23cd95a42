import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge as Reference

from photomill.components.core.data.predictions import grouped_interval
from photomill.components.core.data.reports import Shape
from photomill.components.core.models.embedding_store import Embedded
from photomill.components.core.models.trained import TrainedModel
from photomill.components.train import BALANCE, kernel
from photomill.components.train.kernel import Photos, add_photos, fit_kernel, ridge
from photomill.components.train.kernel.ridge import Ridge, Sums
from photomill.components.train.kernel.space import Sample, Space


def clusters(seed, sizes, gap=2.0, width=20):
    random = np.random.default_rng(seed)
    labels = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return np.float32(5 + gap * np.eye(width)[labels] + random.normal(size=(len(labels), width))), labels


def photos_of(features, labels, groups=None, own_width=0, balance=BALANCE):
    def read(rows):
        return [Embedded(part, features[rows[part]]) for part in np.array_split(np.arange(len(rows)), 2)[::-1]]

    counts, groups = np.bincount(labels), np.arange(len(labels)) if groups is None else groups
    return Photos(labels, read, lambda _: groups, own_width, np.float32(balance * np.log(counts / counts.max())))


def answers(result, features):
    return TrainedModel(None, [], result[0], set(), result[1]).log_probabilities(features)


def accuracy(result, features, labels):
    return (answers(result, features).argmax(1) == labels).mean()


def estimate(result, labels):
    return (result[2].outcomes["predicted"] == labels).mean()


@given(st.integers(0, 999), st.integers(2, 30), st.sampled_from([3, 40]), st.sampled_from([7, 2048]))
def test_leaving_a_group_out_is_fitting_without_it(seed, subjects, width, rows_at_once):
    random = np.random.default_rng(seed)
    features, labels = np.float32(random.normal(size=(30, width))), random.integers(3, size=30)
    groups = random.permutation(np.arange(30) % subjects)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ridge, "ROWS_AT_ONCE", rows_at_once)
        sums = Sums.of(features[:10], labels[:10], 3).plus(features[10:], labels[10:])
        scores = Ridge(sums, 2.0).left_out(features, labels, groups)
    for is_out in (groups == group for group in range(subjects)):
        reference = Reference(2.0, fit_intercept=False).fit(features[~is_out], np.eye(3)[labels[~is_out]])
        assert scores[is_out] == pytest.approx(reference.predict(features[is_out]), abs=1e-3)


@given(st.integers(0, 999), st.sampled_from([0.05, 1.0]), st.sampled_from([0.0, 2.0]), st.sampled_from([1e-3, 1, 1e3]))
def test_the_stored_head_gives_what_was_fitted(seed, last_layer, curve, unit):
    features = clusters(seed, [20, 20])[0] * np.float32(unit)
    sample, weights = Sample(features[:30], 8), np.float32(np.random.default_rng(seed).normal(size=(31, 2)))
    shape = Shape(last_layer=last_layer, curve=curve, penalty=1)
    space = Space(sample, shape)
    head, radial = space.head(weights, np.float32([1, 2]))
    logits = TrainedModel(None, [], head, set(), radial).logits(features)
    assert logits == pytest.approx(space.features(features) @ weights + [1, 2], abs=0.01)


def test_a_class_between_two_others_is_not_lost():
    features, labels = clusters(0, [400] * 3, gap=0)
    features[:, 0] += 4 * labels
    result = fit_kernel(photos_of(features[:300], labels[:300]))
    assert accuracy(result, features[300:][labels[300:] == 1], 1) > 0.8


def test_a_curved_boundary_is_learned():
    features = np.float32(np.random.default_rng(0).normal(size=(1500, 4)))
    labels = np.int32(features[:, 0] * features[:, 1] > 0)
    result = fit_kernel(photos_of(features[:500], labels[:500]))
    assert result[2].stage.shape.curve > 0 and accuracy(result, features[500:], labels[500:]) > 0.9


@pytest.mark.parametrize("is_in_last_layer", [True, False])
def test_the_read_out_follows_where_the_classes_show(is_in_last_layer):
    (features, labels), noise = clusters(0, [150] * 3, gap=3), np.random.default_rng(1).normal(size=(450, 100))
    parts = (features, noise) if is_in_last_layer else (noise, features)
    shape = fit_kernel(photos_of(np.float32(np.hstack(parts)), labels, own_width=parts[0].shape[1]))[2].stage.shape
    assert (shape.last_layer > 0.5) == is_in_last_layer


def test_balance_gains_a_rare_class_more_than_it_costs_the_whole():
    train, rare, usual = clusters(0, [900, 45]), clusters(1, [0, 1000]), clusters(2, [2000, 100])
    off, on = (fit_kernel(photos_of(*train, balance=balance)) for balance in (0, BALANCE))
    assert accuracy(on, *rare) > accuracy(off, *rare) + 0.15
    assert accuracy(on, *usual) > accuracy(off, *usual) - 0.04


def test_copies_do_not_vouch_for_each_other():
    (features, labels), new = clusters(0, [100] * 2, gap=1.5, width=300), clusters(1, [1000] * 2, gap=1.5, width=300)
    groups = np.repeat(np.arange(200), 3)
    blind, grouped = (fit_kernel(photos_of(features[groups], labels[groups], known)) for known in (None, groups))
    assert estimate(blind, labels[groups]) > 0.99
    assert estimate(grouped, labels[groups]) == pytest.approx(accuracy(grouped, *new), abs=0.08)


@pytest.mark.parametrize("gap", [0, 2.5])
def test_with_60_labels_the_interval_holds_the_truth(gap):
    held = 0
    for seed in range(20):
        features, labels = clusters(seed, [15] * 4, gap)
        result = fit_kernel(photos_of(features, labels))
        low, high = grouped_interval(result[2].outcomes["predicted"] == labels, np.arange(60), True)
        held += low <= accuracy(result, *clusters(99, [500] * 4, gap)) <= high
    assert held >= 18


def test_probabilities_are_truthful_and_wrong_labels_are_the_most_suspect():
    (features, labels), (new, truth) = clusters(0, [1200, 100, 100]), clusters(1, [6000, 500, 500])
    found = answers(fit_kernel(photos_of(features, labels)), new)
    assert np.exp(found.max(1)).mean() == pytest.approx((found.argmax(1) == truth).mean(), abs=0.03)
    features, labels = clusters(0, [100] * 3, gap=8)
    labels[:5] = (labels[:5] + 1) % 3
    assert set(np.argsort(-fit_kernel(photos_of(features, labels))[2].outcomes["suspicion"])[:5]) == set(range(5))


@pytest.mark.parametrize("features", [np.ones((30, 8)), np.zeros((30, 8)), np.arange(30)[:, None] * np.ones(500)])
@pytest.mark.parametrize("subjects", [1, 2, 30])
def test_features_that_hardly_vary_and_few_groups_still_give_a_head(features, subjects):
    labels = np.minimum(np.arange(30) // 14, 2)
    result = fit_kernel(photos_of(np.float32(features), labels, np.arange(30) * subjects // 30))
    assert np.isfinite(answers(result, np.float32(features))).all() and np.isfinite(result[2].outcomes["loss"]).all()


def test_many_small_classes_on_fewer_landmarks_than_photos(monkeypatch):
    monkeypatch.setattr(kernel, "LANDMARKS", 200)
    (features, labels), new = clusters(0, [8] * 100, gap=5, width=100), clusters(1, [20] * 100, gap=5, width=100)
    result = fit_kernel(photos_of(features, labels))
    # For such round clusters nothing does better than the nearest mean.
    means = np.stack([features[labels == label].mean(0) for label in range(100)])
    by_nearest_mean = (np.square(new[0][:, None] - means).sum(2).argmin(1) == new[1]).mean()
    assert accuracy(result, *new) > by_nearest_mean - 0.05
    # Leaving out one of only eight photos costs a class much, so the estimate errs on the low side.
    assert 0 < accuracy(result, *new) - estimate(result, labels) < 0.1


def test_far_more_classes_than_the_embeddings_have_directions():
    random = np.random.default_rng(0)
    means, mixing = random.normal(size=(300, 30)), random.normal(size=(30, 400))
    labels = np.arange(4500) % 300
    features = (means[labels] + random.normal(size=(4500, 30))) @ mixing + 2 * random.normal(size=(4500, 400))
    result = fit_kernel(photos_of(np.float32(features[:3000]), labels[:3000]))
    assert accuracy(result, np.float32(features[3000:]), labels[3000:]) > 0.85


def test_adding_photos_is_fitting_on_them_all_and_their_old_relatives_are_judged_again():
    features, labels = clusters(0, [150] * 3)
    features[-1], labels[-1], groups = features[0], labels[0], np.arange(450) % 449
    before = fit_kernel(photos_of(features[:400], labels[:400]))
    earlier, after = before[2], add_photos(before[2], photos_of(features, labels, groups))[2]
    space = Space(Sample(features[:400], 0), earlier.stage.shape)
    assert after.sums.products == pytest.approx(Sums.of(space.features(features), labels, 3).products, abs=0.01)
    assert (after.outcomes[1:400] == earlier.outcomes[1:]).all()
    assert after.outcomes["loss"][0] == pytest.approx(after.outcomes["loss"][-1], abs=1e-3)
    unchanged = add_photos(earlier, photos_of(features[:400], labels[:400]))
    assert answers(unchanged, features) == pytest.approx(answers(before, features), abs=1e-3)
