"""A run's photos, settings, model and verdict never change."""

import json
import shutil
from pathlib import Path

import pytest

from photomill.components.core.runtime.errors import InputError
from tests import chain
from tests.pictures import write_classes

pytestmark = pytest.mark.usefixtures("one_core")

# Its accuracy is that of a guess.
UNTRAINED = ["train.optimizer=sgd", "train.learning_rate=1e-9", "train.epochs=1"]
OPEN_GATE = ["gate.min_accuracy=0", "gate.min_class_recall=0", "gate.significance=0"]


@pytest.fixture(scope="module")
def exported(finished, photos, tiny, tmp_path_factory):
    """Beside a served model, a run X that stopped before `publish`. Its source has grown since."""
    root = tmp_path_factory.mktemp("exported")
    source, workdir = shutil.copytree(photos, root / "in"), shutil.copytree(finished[0], root / "work")
    result = chain.run(source, workdir, *tiny, *UNTRAINED, "gate.min_accuracy=0.99", until="export", run_id="X")
    write_classes(source, 2, seed=1)
    return source, workdir, result


@pytest.fixture
def work(exported, tmp_path):
    return shutil.copytree(exported[1], tmp_path / "work")


def publish(work, *words, run="X"):
    return json.loads(chain.cli("publish", "--run-id", run, "--workdir", work, *words, "--json").stdout)


def files_of(work, run="X"):
    return {file.name: file.read_bytes() for file in (work / "runs" / run).iterdir()}


def headline(work, run):
    return (work / "runs" / run / "report.html").read_text().partition("<h1>")[2].partition("</h1>")[0]


def states(work):
    return {row["run"]: row["state"] for row in json.loads(chain.cli("runs", "--workdir", work, "--json").stdout)}


@pytest.mark.parametrize("names_source", [True, False])
def test_a_named_run_is_judged_on_its_own_model_photos_and_gate(exported, work, names_source):
    source, _, before = exported
    result = publish(work, *(["--images", source] if names_source else []))
    assert (result["outcome"], chain.versions(work)) == ("held_back", [1])
    assert "99" in result["reasons"][0]
    assert (result["images"], result["accuracy"]) == (before["images"], before["accuracy"])
    assert Path(result["saved_model"]).parent.name == Path(before["saved_model"]).parent.name


def test_new_gate_settings_judge_the_same_model_again(work):
    assert publish(work)["outcome"] == "held_back"
    result = publish(work, *(f"--set={setting}" for setting in OPEN_GATE))
    assert (result["outcome"], result["version"]) == ("published", 2)
    verdict = json.loads((work / "runs/X/verdict.json").read_text())
    assert [earlier["outcome"] for earlier in verdict["earlier"]] == ["held_back"]
    assert "Under earlier gate settings it was held back" in Path(result["report"]).read_text()
    # A stricter gate cannot unpublish it.
    assert publish(work, "--set=gate.min_accuracy=1")["outcome"] == publish(work)["outcome"] == "published"


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("model.backbone=mobilenet_v2", "model.backbone=small_cnn, not mobilenet_v2"),
        ("train.optimizer=auto", "train.optimizer=sgd, not auto"),
        ("split.test=20", "split.test=10, not 20"),
        ("augment.flip=both", "augment.flip=null, not both"),
        ("serving_dir=/srv/models", "serving_dir=null, not /srv/models"),
    ],
)
@pytest.mark.parametrize("command", ["publish", "run"])
def test_any_other_difference_is_refused_by_name(exported, work, tiny, command, setting, named):
    before, words = files_of(work), chain.arguments(exported[0], work, *tiny, setting)
    assert named in chain.cli(command, "--run-id=X", *words, code=2).stderr
    assert files_of(work) == before


def test_another_source_or_day_is_refused(photos, work, tmp_path):
    with pytest.raises(InputError, match=f"Run X has images=.*, not {photos}"):
        chain.run(photos, work, run_id="X")
    write_classes(tmp_path / "in/2026-03-01", 3)
    chain.run(tmp_path / "in/{date}", work, day="2026-03-01", until="convert", run_id="Y")
    with pytest.raises(InputError, match="Run Y is for the date 2026-03-01, not 2026-03-02"):
        chain.run(tmp_path / "in/{date}", work, day="2026-03-02", until="convert", run_id="Y")


def test_publishing_an_older_run_again_changes_nothing(exported, work, tiny):
    words = chain.arguments(exported[0], work, *tiny, *UNTRAINED, *OPEN_GATE)
    assert publish(work, *words)["version"] == 2
    assert chain.run(exported[0], work, *tiny, run_id="later")["version"] == 3
    before = files_of(work)
    again = publish(work, *words)
    assert (again["outcome"], again["version"]) == ("published", 2)
    assert (files_of(work), chain.versions(work), again["state"]) == (before, [1, 2, 3], "replaced")

    chain.cli("rollback", "--workdir", work)
    assert publish(work, run="later")["state"] == "rolled back"
    assert chain.versions(work) == [1, 2, 3, 4]


def test_reports_and_the_list_of_runs_follow_promote_and_rollback(exported, work, tiny, finished):
    first = finished[1]["run"]
    publish(work, *chain.arguments(exported[0], work, *tiny, *UNTRAINED, "gate.min_accuracy=0.99"))
    verdict = files_of(work)["verdict.json"]
    chain.cli("promote", "X", "--workdir", work, "--reason", "<b>a trial")
    assert headline(work, "X") == "Promoted as version 2"
    assert "&lt;b&gt;a trial" in (work / "runs/X/report.html").read_text()
    assert states(work) == {first: "replaced", "X": "promoted"}

    chain.cli("rollback", "--workdir", work)
    assert (headline(work, first), headline(work, "X")) == (
        "Restored as version 3",
        "Rolled back: version 3 took its place",
    )
    assert states(work) == {first: "restored", "X": "rolled back"}
    assert files_of(work)["verdict.json"] == verdict


def test_a_repeat_that_ends_otherwise_is_a_run_of_its_own(photos, workdir, tiny):
    shutil.rmtree(workdir / "serving")
    first = chain.run(photos, workdir, *tiny)
    facts = {name: files_of(workdir, first["run"])[name] for name in ("run.json", "verdict.json")}
    assert chain.run(photos, workdir, *tiny)["run"] == first["run"]
    assert chain.run(photos, workdir, *tiny, "export.filename_signature=true")["version"] == 2
    chain.cli("rollback", "--workdir", workdir)
    again = chain.run(photos, workdir, *tiny)
    assert again["run"] != first["run"]
    assert facts.items() <= files_of(workdir, first["run"]).items()


def test_a_run_that_has_lost_its_photos_does_not_take_others(tmp_path):
    source = write_classes(tmp_path / "in")
    chain.run(source, tmp_path / "work", until="convert", run_id="X")
    shutil.rmtree(tmp_path / "work/records")
    write_classes(source, 2, seed=1)
    assert chain.run(source, tmp_path / "work", until="split", run_id="X", resume=True)["images"]["accepted"] == 120

    shutil.rmtree(tmp_path / "work/records")
    (source / "red/0-0.jpg").unlink()
    with pytest.raises(InputError, match="no longer holds what it listed"):
        chain.run(source, tmp_path / "work", until="split", run_id="X", resume=True)


def test_from_served_says_when_it_cannot_be_followed(photos, workdir):
    settings = ["model.backbone=mobilenet_v2", "train.mode=fine_tune", "train.from_served=true"]
    (notice,) = chain.run(photos, workdir, *settings, until="convert")["notices"]
    assert "train.from_served is not followed, since version 1 has the backbone small_cnn" in notice
