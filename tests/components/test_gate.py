"""The gate's rules, on made-up ledgers. `tests/pipeline/test_gate.py` has whole runs."""

import shlex
from dataclasses import replace

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from photomill.components.core.data.ledger import Ledger
from photomill.components.core.data.reports import ClassScores
from photomill.components.core.serving.versions import Version, best_recent
from photomill.components.core.settings import GateSettings
from photomill.components.publish.gate import judge, remedies
from photomill.components.publish.gate.case import Case, Scope, Served, Trusted, Yardstick
from photomill.components.publish.gate.chances import chance_of_guessing, chance_of_losses, chance_of_so_many

CLASSES = np.array(["a", "b", "c", "d"])
ROWS = np.arange(400)


def photos(rows=ROWS, day="2026-03-01", wrong=0.1, seed=None):
    """Photo n is of class n % 4. Without a seed, a worse model is also wrong where a better one is."""
    luck = np.random.default_rng(seed).random(len(rows)) if seed is not None else (rows // 4 * 37 % 100 + 0.5) / 100
    ledger = Ledger.unjudged((f"{row:x}" for row in rows), CLASSES[rows % 4], [day] * len(rows))
    is_wrong = luck < wrong
    predicted = CLASSES[(rows + is_wrong * (1 + rows // 4 % 3)) % 4]
    return replace(ledger, predicted=predicted, suspicion=0.1 + 0.7 * is_wrong, groups=rows, is_own=rows >= 0)


def new_day(size=100, day="2026-03-02", start=1000, **options):
    return photos(start + np.arange(size), day, **options)


def labelled(ledger, labels):
    return replace(ledger, labels=np.array(labels), suspicion=np.where(ledger.predicted == labels, 0.1, 0.8))


def yardstick(ledger, number=2):
    return Yardstick(number, 0.9, sorted(set(ledger.labels.tolist())), ledger)


def case_of(old=None, new=None, answers=None, before=None, is_trial=False, **more):
    """The candidate's predictions of `old` and `new` photos, and the served model's `before` and `answers`."""
    old, new = photos() if old is None else old, new_day() if new is None else new
    served = Served(yardstick(photos() if before is None else before), new if answers is None else answers, is_trial)
    return Case(Ledger.joined([old, new]), 0.9, "cross_validation", {}, served)._replace(**more)


def failures(case, **settings):
    return " ".join(finding.text for finding in judge(case, GateSettings(**settings)) if finding.passed is False)


def test_good_days_are_rarely_held():
    cases = (
        case_of(photos(seed=[seed, 0]), new_day(seed=[seed, 1]), before=photos(seed=[seed, 2])) for seed in range(200)
    )
    assert sum(bool(failures(case)) for case in cases) <= 4


def test_new_labels_do_not_vouch_for_themselves():
    case = case_of(photos(wrong=0.2), new_day(2000, wrong=0), new_day(2000))
    assert "on the same 400 trusted photos it fixes 0 and breaks 40" in failures(case)


def test_a_slow_decline_shows_against_the_best_recent_version():
    case = case_of(photos(wrong=0.15), before=photos(wrong=0.14))
    assert failures(case) == ""
    assert "worse than version 1, the best recent one" in failures(case._replace(best=yardstick(photos(), 1)))


def test_the_best_version_is_the_most_accurate_since_a_person_last_stepped_in():
    def best(*rows):
        return best_recent(
            [Version("", "", "", "", score, {}, at, action) for at, (score, action) in enumerate(rows)]
        ).number

    assert best((0.9, "published"), (0.8, "published")) == 0
    assert best((0.9, "published"), (0.7, "forced"), (0.8, "published"), (0.75, "published")) == 2
    assert best((0.9, "published"), *[(0.8, "published")] * 30) == 30


def test_a_trial_may_not_lose_a_single_photo_but_a_new_day_may():
    assert "other settings" in failures(case_of(photos(wrong=0.11), new_day(4), is_trial=True))
    assert failures(case_of(photos(), new_day(4), is_trial=True)) == ""
    assert "89.0% against 90.0%" in failures(case_of(photos(), new_day(4), is_trial=True, accuracy=0.89))
    assert failures(case_of(photos(wrong=0.11), new_day(4))) == ""
    assert failures(case_of(photos(wrong=0.11), new_day(100), is_trial=True)) == ""


def test_a_model_gains_nothing_from_relatives_that_it_failed_to_find():
    is_burst = ROWS < 200
    before = replace(photos(), groups=np.where(is_burst, ROWS % 40, ROWS))
    ours = Ledger.joined([photos(wrong=0)[is_burst], photos(wrong=0.13)[~is_burst]])
    assert "on the same 200 trusted photos" in failures(case_of(ours, new_day(0), before=before, is_trial=True))


def test_new_conditions_pass_if_the_candidate_learns_them():
    assert failures(case_of(answers=new_day(wrong=0.4))) == ""
    assert "The labels of 2026-03-02 go against" in failures(case_of(new=new_day(wrong=0.4)))


def test_a_poor_served_model_casts_no_doubt_on_labels_for_being_worse_than_its_stand_in():
    is_own = ROWS < 40
    before = Ledger.joined([photos(wrong=0.75)[is_own], replace(photos(), is_own=is_own)[~is_own]])
    assert failures(case_of(answers=new_day(wrong=0.75), before=before)) == ""


def test_a_swap_is_held_even_if_the_candidate_learns_it():
    day = new_day()
    swapped = labelled(day, [{"a": "b", "b": "a"}.get(label, label) for label in day.labels])
    case = case_of(new=replace(swapped, predicted=swapped.labels), answers=swapped)
    assert "The labels of 2026-03-02 seem to swap a and b" in failures(case)


def test_one_misjudged_burst_is_one_witness():
    day = Ledger.joined([new_day(40, wrong=1), new_day(40, start=2000)])
    assert failures(case_of(new=day))
    assert failures(case_of(new=replace(day, groups=np.where(np.arange(80) < 40, 999, day.groups)))) == ""


def test_corrections_pass_and_the_reverse_does_not():
    right = photos()
    noisy = labelled(right, np.where(ROWS % 9 == 0, CLASSES[(ROWS + 1) % 4], right.labels))
    assert failures(case_of(right, before=noisy)) == ""
    assert "45 labels changed since version 2" in failures(case_of(noisy, before=right))


def test_classes_that_trade_all_their_photos_are_held():
    names = {"a": "b", "b": "a"}
    assert "a, b would mean something else" in failures(case_of(photos().renamed(names), new_day(0)))


@pytest.mark.parametrize(
    ("kept", "added", "scope", "reason"),
    [
        (ROWS < 320, 0, Scope(), ""),
        (ROWS < 200, 200, Scope(), ""),
        (ROWS < 200, 40, Scope(), "200 of the 400 photos of version 2 are gone"),
        (ROWS < 0, 400, Scope(), "next to nothing in common"),
        (ROWS < 0, 100, Scope(first_day="2026-03-02"), ""),
        (ROWS < 0, 100, Scope(skipped_days=("2026-03-01",)), ""),
        ((ROWS % 4 > 0) | (ROWS < 40), 0, Scope(), "takes a from 100 to 10"),
    ],
)
def test_photos_may_leave_but_the_source_may_not_shrink(kept, added, scope, reason):
    found = failures(case_of(photos()[kept], new_day(added), scope=scope))
    assert reason in found if reason else not found


def test_a_new_class_that_resembles_an_old_one_passes_if_both_go_on():
    arrived = replace(new_day(30, start=2000), labels=np.full(30, "e"), predicted=np.full(30, "a"))
    learnt, day = replace(arrived, predicted=arrived.labels), new_day()

    def found(ours, others):
        return failures(case_of(new=Ledger.joined([others, ours]), answers=Ledger.joined([others, arrived])))

    assert found(learnt, day) == ""
    assert "looks like a under a new name" in found(arrived, day)
    assert "looks like a under a new name" in found(learnt, day[day.labels != "a"])


def test_a_class_may_leave_with_its_days_but_not_otherwise():
    before = replace(photos(), days=np.where(ROWS % 4 == 0, "2026-02-01", "2026-03-01"))
    case = case_of(before[ROWS % 4 > 0], new_day(0), before=before)
    assert "knows classes that this one does not: a" in failures(case)
    assert failures(case._replace(scope=Scope(first_day="2026-03-01"))) == ""


def test_a_twin_that_began_too_small_to_be_judged_is_judged_later():
    def twins(size, start):
        return replace(new_day(size, start=start), labels=np.full(size, "e"), predicted=np.full(size, "a"))

    assert failures(case_of(new=twins(3, 2000))) == ""
    before = Ledger.joined([photos(), twins(3, 2000)])
    assert "looks like a under a new name" in failures(case_of(before, twins(20, 3000), before=before))


def test_a_folder_of_unsorted_photos_is_no_class():
    answers = replace(new_day(), labels=np.full(100, "unsorted"))
    old = replace(photos(), predicted=np.where(ROWS % 7 == 0, "unsorted", photos().predicted))
    assert "unsorted seems to hold photos of the others" in failures(case_of(old, answers))


def test_classes_keep_their_ids():
    case = case_of()
    assert "change the ids of b" in failures(case._replace(served=case.served._replace(renumbered=("b",))))


@pytest.mark.parametrize(
    ("scored", "tested", "served_wrong", "is_held"),
    [(50, 50, None, True), (50, 50, 0.1, True), (50, 50, 1, False), (3, 3, None, False), (50, 3, None, False)],
)
def test_a_class_that_is_never_found(scored, tested, served_wrong, is_held):
    per_class = {"b": ClassScores(photos=scored, recall=0.05, precision=None, f1=None, test_photos=tested)}
    case = case_of(new=new_day(0), before=photos(wrong=served_wrong or 0), per_class=per_class)
    assert ("for b (5%)" in failures(case if served_wrong else case._replace(served=None))) == is_held


def test_only_a_models_own_predictions_show_its_skill():
    ours = replace(photos(wrong=0), is_own=ROWS < 3)
    assert "Too few photos show" in failures(Case(ours, 1, "test", {}))
    assert failures(Case(ours, 1, "test", {}), min_accuracy=0) == ""


def test_trusted_images_hold_back_what_the_source_cannot_show():
    trusted = Trusted(new_day(start=5000, wrong=0.3), new_day(start=5000))
    assert "worse than the served model by gate.trusted_images" in failures(case_of(trusted=trusted))
    assert "no usable photo" in failures(case_of(trusted=Trusted(new_day(0))))


@given(st.integers(1, 60), st.integers(0, 60))
def test_unrelated_photos_give_the_sign_test(losses, wins):
    is_loss = np.arange(losses + wins) < losses
    expected = stats.binomtest(losses, losses + wins, alternative="greater").pvalue
    assert chance_of_losses(is_loss, ~is_loss, np.arange(len(is_loss))) == pytest.approx(expected)


@given(st.integers(0, 40), st.integers(1, 40), st.integers(0, 40), st.integers(1, 40))
def test_the_chance_of_so_many_is_the_beta_binomial_tail(seen, others, usual, usual_others):
    expected = stats.betabinom.sf(seen - 1, seen + others, usual + 1, usual_others + 1)
    found = chance_of_so_many(seen, seen + others, usual / (usual + usual_others), usual + usual_others)
    assert found == pytest.approx(expected, abs=1e-9)


def test_guessing_is_rarely_taken_for_skill():
    draws = np.random.default_rng(0).choice(["ok", "defect"], (200, 2, 60), p=[0.9, 0.1])
    assert sum(chance_of_guessing(*pair, np.arange(60)) < 0.05 for pair in draws) <= 10


@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1))
def test_a_label_in_a_remedy_stays_text(label):
    line = remedies.rename({label: "b"}, Scope(renames=(("older", label), ("retired", None))), "To merge")
    _, setting = shlex.split(line.removeprefix("To merge: "))
    assert yaml.safe_load(setting.removeprefix("labels.rename=")) == {"older": "b", "retired": None, label: "b"}


def test_a_ledger_is_stored_whole(tmp_path):
    photos().save(f"{tmp_path}/ledger.npz")
    loaded = Ledger.load(f"{tmp_path}/ledger.npz")
    assert all(np.array_equal(vars(loaded)[name], column) for name, column in vars(photos()).items())


def test_merged_classes_pool_their_probabilities_and_a_retired_one_is_never_answered():
    answers = new_day(2).answered(np.array([[0.25, 0.25, 0.4, 0.1], [0.1, 0.1, 0.1, 0.7]]), ["a", "a", "b", ""])
    assert (answers.predicted.tolist(), (answers.suspicion > 0.5).tolist()) == (["a", "a"], [False, True])
