"""A large head is updated from the added photos. Here, any head counts as large."""

import shutil
from pathlib import Path

import pytest

from photomill.components.train import update
from tests import chain
from tests.pictures import scene, write_classes

pytestmark = pytest.mark.usefixtures("one_core")


@pytest.fixture(autouse=True)
def large(monkeypatch):
    monkeypatch.setattr(update, "LEAST_PHOTOS", 0)


@pytest.fixture(scope="module")
def first_day(tiny, tmp_path_factory):
    root = tmp_path_factory.mktemp("first")
    write_classes(root / "photos/2026-03-01", 80)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(update, "LEAST_PHOTOS", 0)
        return root, chain.run(f"{root}/photos/{{date}}", root / "work", *tiny)


@pytest.fixture
def days(first_day, tmp_path):
    shutil.copytree(first_day[0], tmp_path, dirs_exist_ok=True)
    write_classes(tmp_path / "photos/2026-03-02", 4, seed=1)
    return tmp_path / "photos"


def fitted_in(result):
    return result["splits"]["train"] + result["splits"]["eval"]


def head_of(days, *settings, **options):
    result = chain.run(f"{days}/{{date}}", days.parent / "work", *settings, **options)
    return result, chain.report_of(result, "train")["stages"]["head"]


def test_days_are_added_until_a_whole_fit_is_due(first_day, days, tiny):
    fitted, wrong = fitted_in(first_day[1]), days / "2026-03-02/red/really-blue.jpg"
    wrong.write_bytes(scene(0, colour="blue"))
    result, head = head_of(days, *tiny)
    assert (head["whole_fit"], head["added"]) == (fitted, fitted_in(result) - fitted)
    assert result["published"] and result["embedded"] == 13
    assert chain.served_accuracy(result) == result["test_accuracy"] > 0.9
    assert f"updated with {head['added']} added" in Path(result["report"]).read_text()
    (suspect,) = chain.report_of(result, "train")["suspects"]
    assert suspect["predicted"] == "blue"

    write_classes(days / "2026-03-03", 1, seed=2)
    result, head = head_of(days, *tiny)
    assert head["whole_fit"] == fitted and head["added"] <= 3
    assert [found["id"] for found in chain.report_of(result, "train")["suspects"]] == [suspect["id"]]

    write_classes(days / "2026-03-04", 5, seed=3)
    result, head = head_of(days, *tiny, until="train")
    assert head["whole_fit"] == fitted_in(result) and head["added"] is None


@pytest.mark.parametrize("cause", ["deleted", "relabelled", "new class", "other settings", "off", "cleaned"])
def test_all_photos_are_fitted_when_an_update_would_be_wrong(first_day, days, tiny, cause):
    source = next(
        row["source"] for row in chain.index(first_day[1]) if (row["split"], row["label"]) == ("train", "red")
    )
    photo = days / "2026-03-01/red" / Path(source).name
    if cause == "deleted":
        photo.unlink()
    elif cause == "relabelled":
        photo.rename(days / "2026-03-01/blue/was-red.jpg")
    elif cause == "new class":
        (days / "2026-03-02/red").rename(days / "2026-03-02/scarlet")
    elif cause == "cleaned":
        shutil.rmtree(days.parent / "work/steps/train")
    settings = {"other settings": ["train.balance=false"], "off": ["train.incremental=false"]}.get(cause, [])
    result, head = head_of(days, *tiny, *settings, until="train")
    assert head["whole_fit"] == fitted_in(result) and head["added"] is None


def test_the_served_version_may_vanish_between_steps(days, tiny):
    chain.run(f"{days}/{{date}}", days.parent / "work", *tiny, until="transform", run_id="task")
    shutil.rmtree(days.parent / "work/serving")
    assert head_of(days, *tiny, until="train", run_id="task", resume=True)[1]["added"] is None


def test_a_backfill_does_not_start_from_a_later_day(days, tiny):
    (days / "2026-03-01").rename(days / "2026-02-27")
    (days / "2026-03-02").rename(days / "2026-02-28")
    assert head_of(days, *tiny, until="train")[1]["added"] is None


def test_one_name_never_means_two_sets_of_weights(days, tiny):
    def model():
        result, head = head_of(days, *tiny, until="export")
        weights = Path(result["saved_model"], "assets.extra/photomill/head.npz").read_bytes()
        return Path(result["saved_model"]).parent.name, weights, head["added"]

    updated = model()
    for folder in ("serving", "steps/train", "steps/evaluate", "steps/export"):
        shutil.rmtree(days.parent / "work" / folder)
    assert all(ours != theirs for ours, theirs in zip(model(), updated, strict=True))


def test_a_head_that_was_never_served_is_no_base(days, tiny):
    shutil.rmtree(days.parent / "work/serving")
    (days / "2026-03-02").rename(days.parent / "later")
    served = head_of(days, *tiny, run_id="daily")[0]
    (days.parent / "later").rename(days / "2026-03-02")
    for name in ("daily", "trial"):
        head_of(days, *tiny, until="export", run_id=name)
    write_classes(days / "2026-03-03", 1, seed=2)
    result, head = head_of(days, *tiny, until="train")
    assert head["added"] == fitted_in(result) - fitted_in(served)
