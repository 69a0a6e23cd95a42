"""What release 0.2.0 stored opens whole. `make.py` says what the archive holds."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from photomill.components.predict import predict
from photomill.pipeline.config import load_config
from photomill.pipeline.runs.cleaning import clean
from photomill.pipeline.runs.facts import all_runs
from photomill.pipeline.runs.queries import list_runs, list_versions
from photomill.pipeline.runs.run import Run
from photomill.pipeline.steps import STEPS
from photomill.pipeline.wiring.publishing import promote
from tests import chain
from tests.pictures import scene, write_classes
from tests.released.make import ARCHIVE, DAYS, HERE, MISTYPED, SETTINGS

WORK = f"{HERE}/work"


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def contents(*patterns):
    return {file: file.read_bytes() for pattern in patterns for file in Path().glob(pattern) if file.is_file()}


def test_the_keys_of_converted_photos_still_hold():
    for facts in all_runs(WORK):
        run = Run.of(facts, WORK)
        assert STEPS["convert"].key(run) == run.key("convert")


def test_nothing_is_converted_or_embedded_again_and_no_photo_changes_its_split():
    patterns = ("work/records/*/shards/*", "work/embeddings/*/*", "work/runs/*/run.json", "work/serving/[12]/**/*")
    before = contents(*patterns)
    result = chain.run(DAYS, WORK, *SETTINGS)
    assert (result["images"], result["embedded"]) == ({"accepted": 120, "rejected": 0, "new": 0}, 0)
    released = json.loads(Path("work/runs/2026-03-02/run.json").read_text())["result"]
    assert (chain.index(result), result["notices"]) == (chain.index(released), [])
    after = contents(*patterns)
    assert before.items() <= after.items()
    assert [file.name for file in after.keys() - before.keys()] == ["run.json"]

    assert (result["version"], result["basis"]) == (3, "cross_validation")
    write_classes("days/2026-03-03", 2, ["red", "green"], seed=2)
    result = chain.run(DAYS, WORK, *SETTINGS, until="evaluate")
    assert (result["images"]["new"], result["embedded"]) == (4, 4)


def test_its_runs_and_versions_are_listed_promoted_rolled_back_and_cleaned():
    config = load_config(workdir=WORK)
    assert {row["run"]: (row["outcome"], row["state"]) for row in list_runs(config)} == {
        "2026-03-01": ("published", "replaced"),
        "2026-03-02": ("published", "served"),
        "held": ("held_back", ""),
        "stopped": ("reached split", ""),
    }
    assert promote(config, "held", "").number == 3
    assert "Promoted as version 3" in Path("work/runs/held/report.html").read_text()
    chain.cli("rollback", "--workdir", WORK)
    assert [row["run"] for row in list_versions(config)] == ["2026-03-01", "2026-03-02", "held", "2026-03-02"]
    assert clean(config, 1, 1).versions == 3
    assert [row.label for row in predict(f"{WORK}/serving/4", ["days/2026-03-01/red/0-0.jpg"])] == ["red"]


def test_its_named_runs_keep_their_verdicts_and_go_on():
    before = contents("work/runs/2026-03-01/*.json")
    assert chain.run(None, WORK, run_id="2026-03-01", resume=True)["version"] == 1
    assert contents("work/runs/2026-03-01/*.json") == before
    result = chain.run(None, WORK, run_id="stopped", until="export", resume=True)
    assert (result["embedded"], chain.served_accuracy(result)) == (0, result["test_accuracy"])


def test_a_model_that_it_trained_is_evaluated_and_exported_as_it_is():
    facts = json.loads(Path("work/runs/held/run.json").read_text())
    old = chain.serve(f"work/steps/export/{facts['steps']['export']['key']}/saved_model", [scene(0)])
    for step in ("evaluate", "export"):
        shutil.rmtree(f"work/steps/{step}")
    result = chain.run(None, WORK, run_id="held", until="export", resume=True)
    assert (result["basis"], result["accuracy"]) == ("test", facts["result"]["accuracy"])
    assert chain.serve(result["saved_model"], [scene(0)])["probabilities"] == pytest.approx(
        old["probabilities"], abs=1e-6
    )


def test_damage_from_before_the_upgrade_heals():
    for pattern in ("records/*/shards/*.tfrecord", "embeddings/*/*.npz", "steps/train/*/head.npz"):
        for file in sorted(Path("work").glob(pattern))[:3]:
            file.write_bytes(file.read_bytes()[:-50])
    expected = json.loads(Path("work/runs/2026-03-02/run.json").read_text())["result"]
    result = chain.run(DAYS, WORK, *SETTINGS, until="evaluate")
    assert (chain.index(result), result["test_accuracy"]) == (chain.index(expected), expected["accuracy"])


def test_a_work_directory_that_published_a_future_day_recovers():
    Path("mistyped/2962-03-02").rename("mistyped/2026-03-02")
    write_classes("mistyped/2026-03-03", 2, ["red", "green"], seed=2)
    result = chain.run(MISTYPED, f"{HERE}/work-mistyped", *SETTINGS)
    assert (result["outcome"], result["date"], result["version"]) == ("published", "2026-03-03", 2)
