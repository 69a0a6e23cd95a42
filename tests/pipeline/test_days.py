"""Daily runs, backfills and publishing."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from photomill.components.core.runtime.errors import InputError
from photomill.components.core.serving.versions import Serving
from photomill.components.core.store import locations
from photomill.components.publish import roll_back
from photomill.pipeline.config import load_config
from photomill.pipeline.runs.cleaning import clean
from photomill.pipeline.runs.facts import all_runs
from photomill.pipeline.runs.lineage import class_order
from photomill.pipeline.wiring.publishing import promote
from tests import chain
from tests.pictures import scene, write_classes

DAYS = ["2026-03-01", "2026-03-02", "2026-03-03"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Three days. The class that sorts first arrives on the second."""
    root = tmp_path_factory.mktemp("days")
    for seed, day in enumerate(DAYS):
        write_classes(root / day, 40, ["green", "red", "blue"][: 2 + bool(seed)], seed)
    return f"{root}/{{date}}"


@pytest.fixture(scope="module")
def in_order(source, tiny, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("in-order")
    return workdir, [chain.run(source, workdir, *tiny, day=day) for day in DAYS]


@pytest.fixture
def history(in_order, tmp_path):
    return shutil.copytree(in_order[0], tmp_path / "work")


def assert_same(results, expected, workdir):
    files = [scene(seed) for seed in range(5)]
    for ours, theirs in zip(results, expected, strict=True):
        assert chain.index(ours) == chain.index(theirs)
        assert (ours["classes"], ours["accuracy"]) == (theirs["classes"], theirs["accuracy"])
        answers = [chain.serve(result["saved_model"], files)["probabilities"] for result in (ours, theirs)]
        assert np.abs(answers[0] - answers[1]).max() < 0.01
    assert sum(result["images"]["new"] for result in results) == 320
    embedded = chain.embedded_ids(workdir)
    assert len(embedded) == len(set(embedded)) == 320
    assert Serving(f"{workdir}/serving").served().data_day == DAYS[-1]


def test_each_day_sees_no_later_photo_and_a_new_class_keeps_the_ids(in_order):
    results = in_order[1]
    assert [result["images"] for result in results] == [
        {"accepted": total, "rejected": 0, "new": new} for total, new in [(80, 80), (200, 120), (320, 120)]
    ]
    assert [result["classes"] for result in results] == [["green", "red"], *[["green", "red", "blue"]] * 2]
    assert [result["version"] for result in results] == [1, 2, 3]
    assert "the model before, on the new days" in Path(results[2]["report"]).read_text()
    assert "| 2 | blue |" in (in_order[0] / "serving/3/assets.extra/model_card.md").read_text()


def test_each_day_tells_how_the_model_before_did_on_its_photos(source, in_order):
    first, second, third = in_order[1]
    files = sorted(Path(locations.parent(source), DAYS[2]).glob("*/*.jpg"))
    labels = chain.serve(second["saved_model"], [file.read_bytes() for file in files])["label"]
    right = sum(label.decode() == file.parent.name for label, file in zip(labels, files, strict=True))
    assert third["previous_model"] == {"version": 2, "photos": 120, "accuracy": right / 120}
    # The second day's new class is left out.
    assert ("previous_model" in first, second["previous_model"]["photos"]) == (False, 80)


def test_reverse_order_gives_the_same_and_displaces_nothing(source, tiny, in_order, tmp_path):
    results = [chain.run(source, tmp_path, *tiny, day=day) for day in reversed(DAYS)][::-1]
    assert_same(results, in_order[1], tmp_path)
    assert [result["outcome"] for result in results] == ["superseded", "superseded", "published"]
    assert chain.versions(tmp_path) == [1]


def test_parallel_runs_give_the_same(source, tiny, in_order, tmp_path):
    processes = [chain.start("run", *chain.arguments(source, tmp_path, *tiny), "--date", day, "--json") for day in DAYS]
    assert_same([chain.result_of(process)[0] for process in processes], in_order[1], tmp_path)


def test_runs_that_finish_together_leave_the_newest_served(source, tiny, history):
    for _ in range(5):
        shutil.rmtree(history / "serving")
        together = threading.Barrier(4)

        def finish(day, together=together):
            together.wait()
            return chain.run(source, history, *tiny, day=day)

        list(ThreadPoolExecutor(4).map(finish, [*DAYS, DAYS[-1]]))
        served_days = [version.data_day for version in Serving(f"{history}/serving").history()]
        assert served_days == sorted(set(served_days))
        assert served_days[-1] == DAYS[-1]


def test_a_day_with_nothing_new_says_so(source, tiny, history):
    done = chain.cli("run", *chain.arguments(source, history, *tiny), "--date", "2026-03-04")
    assert "There are no photos for 2026-03-04" in done.stdout
    assert "Nothing new: version 3" in done.stdout
    assert chain.versions(history) == [1, 2, 3]


def test_late_deleted_and_relabelled_photos_are_picked_up(source, tiny, history, tmp_path):
    first = shutil.copytree(locations.parent(source), tmp_path / "in") / DAYS[0]
    (first / "red/late.jpg").write_bytes(scene(12345, colour="red"))
    (first / "red/0-0.jpg").unlink()
    (first / "red/0-1.jpg").rename(first / "green/moved.jpg")
    result = chain.run(f"{tmp_path}/in/{{date}}", history, *tiny, until="train")
    labels = {row["source"].removeprefix(f"{first}/"): row["label"] for row in chain.index(result)}
    assert (labels["red/late.jpg"], labels["green/moved.jpg"], "red/0-0.jpg" in labels) == ("red", "green", False)
    assert (result["images"]["new"], result["embedded"]) == (1, 1)


def test_a_worse_model_is_held_back_until_it_is_forced(source, tiny, history):
    # Another encoder, so that the served model is scored through its SavedModel.
    worse = [*tiny, "image.resize=pad", "train.optimizer=sgd", "train.learning_rate=1e-9", "train.epochs=1"]
    result = chain.run(source, history, *worse, "gate.min_accuracy=0", "gate.min_class_recall=0")
    assert (result["outcome"], result["published"], chain.versions(history)) == ("held_back", False, [1, 2, 3])
    assert result["reasons"][-1].startswith("It is worse than the served model")
    assert chain.read_json(f"{history}/runs/{result['run']}/verdict.json")["outcome"] == "held_back"

    assert result["run"] in chain.cli("runs", "--workdir", history).stdout
    chain.cli("promote", result["run"], "--workdir", history, "--reason", "a trial")
    chain.cli("rollback", "--workdir", history)
    listed = json.loads(chain.cli("versions", "--workdir", history, "--json").stdout)
    assert [(row["action"], row["reason"], row["state"]) for row in listed[3:]] == [
        ("forced", "a trial", "kept"),
        ("rollback", "back to version 3", "served"),
    ]


def test_a_rollback_outlasts_retries_and_backfills(source, tiny, history):
    serving = Serving(f"{history}/serving")
    assert [roll_back(serving, None, "").data_day for _ in range(2)] == [DAYS[1], DAYS[0]]
    with pytest.raises(InputError, match="no model from before"):
        roll_back(serving, None, "")
    assert [chain.run(source, history, *tiny, day=day)["outcome"] for day in DAYS[1:]] == ["superseded", "held_back"]
    assert chain.versions(history) == [1, 2, 3, 4, 5]


def test_the_served_model_is_not_scored_on_photos_that_it_learned(source, tiny, history, in_order, tmp_path):
    trusted = shutil.copytree(Path(locations.parent(source), DAYS[2]), tmp_path / "trusted")
    unseen = [row for row in chain.index(in_order[1][2]) if DAYS[2] in row["source"] and row["split"] == "test"]
    result = chain.run(source, history, *tiny, f"gate.trusted_images={trusted}")
    checks = chain.read_json(f"{history}/runs/{result['run']}/verdict.json")["checks"]
    assert checks[-1][1].partition(": ")[2].startswith(f"on the same {len(unseen)} photos")


def test_a_lost_class_is_held_back_and_keeps_its_id(source, tiny, history, tmp_path):
    shutil.copytree(locations.parent(source), tmp_path / "in", ignore=shutil.ignore_patterns("green"))
    result = chain.run(f"{tmp_path}/in/{{date}}", history, *tiny)
    assert result["reasons"][-1] == "The served model knows classes that this one does not: green."
    answer = chain.serve(result["saved_model"], [scene(0, colour="blue"), scene(0, colour="green")])
    assert (answer["label_id"][0], answer["probabilities"][:, 0].max()) == (2, 0)
    assert class_order(["cat", "dog"], ["rose", "tulip"]) == ["rose", "tulip"]


def test_clean_frees_old_days_and_spares_what_is_kept(source, tiny, history):
    recent = [*tiny, "source.window_days=2"]
    kept = chain.run(source, history, *recent)
    (history / "steps/train/notes").mkdir()
    config, before = load_config(workdir=history), set(history.rglob("*"))
    planned = clean(config, 1, 1, dry_run=True)
    assert set(history.rglob("*")) >= before
    assert clean(config, 1, 1) == planned
    assert (planned.runs, planned.versions, chain.versions(history)) == (3, 3, [4])
    assert len(chain.records_in([str(shard) for shard in history.glob("records/*/shards/*.tfrecord")])) == 240
    assert (history / "steps/train/notes").exists()
    assert len(Serving(f"{history}/serving").history()) == 4

    assert len(chain.run(source, history, *recent)["reused"]) == 7
    assert chain.served_accuracy(kept) == kept["test_accuracy"]
    assert chain.run(source, history, *recent, "model.l2=0.1", until="evaluate")["embedded"] == 0
    assert chain.run(source, history, *tiny, until="split")["images"] == {"accepted": 320, "rejected": 0, "new": 80}


def test_forcing_a_model_lets_the_days_after_it_publish_again(source, tiny, history):
    first = next(record for record in all_runs(str(history)) if record.day == DAYS[0])
    promote(load_config(workdir=history), first.id, "the later days were wrong")
    assert chain.run(source, history, *tiny, day=DAYS[1])["outcome"] == "published"
