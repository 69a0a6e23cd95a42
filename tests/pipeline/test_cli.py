import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from photomill.pipeline.airflow.dag_runs import name_of_try
from tests import chain
from tests.pictures import scene, write_classes

HEAVY = {"tensorflow", "keras", "apache_beam", "jax", "airflow"}


def imported_by(*words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "photomill.pipeline", *words],
        capture_output=True,
        text=True,
        check=True,
    )
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_a_whole_run_prints_one_object_and_no_noise(photos, tiny, tmp_path):
    words = ["run", *chain.arguments(photos, "work", *tiny), "--json"]
    done = chain.cli(*words, cwd=tmp_path)
    result = json.loads(done.stdout)
    assert result["images"] == {"accepted": 180, "rejected": 0, "new": 180}
    assert sum(result["splits"].values()) == 180
    assert result["published"]
    embedded = chain.embedded_ids(tmp_path / "work")
    assert chain.report_of(result, "embed")["new"] == result["embedded"] == len(embedded) == 180
    assert list(result["seconds"]) == [
        "convert",
        "split",
        "transform",
        "embed",
        "train",
        "evaluate",
        "export",
        "publish",
    ]
    assert all(
        Path(result[key]).is_absolute() and Path(result[key]).exists() for key in ("saved_model", "report", "index")
    )
    assert not re.search(r"WARNING|absl|cuda|oneDNN|Warning|\.cc:", done.stderr)

    again = json.loads(chain.cli(*words, cwd=tmp_path).stdout)
    assert (again["images"]["new"], again["embedded"], len(again["reused"])) == (0, 0, 7)
    assert again["saved_model"] == result["saved_model"]
    assert chain.versions(tmp_path / "work") == [1]


def test_help_and_a_run_with_nothing_to_do_import_nothing_heavy(photos, workdir, tiny):
    assert not imported_by("--help") & {*HEAVY, "numpy", "pydantic", "fsspec"}
    assert not imported_by("run", *chain.arguments(photos, workdir, *tiny)) & HEAVY


def test_a_step_runs_alone(photos, tmp_path):
    assert "splits" not in json.loads(
        chain.cli("convert", *chain.arguments(photos, tmp_path), "--json", *["--set=train.mode=scratch"]).stdout
    )
    result = json.loads(chain.cli("split", *chain.arguments(photos, tmp_path), "--json").stdout)
    assert (result["reused"], list(result["seconds"])) == (["convert"], ["convert", "split"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "No source of photos"),
        (["--images", "nowhere"], "nowhere does not exist"),
        (["--images", "one", "--until", "split"], "only one class"),
        (["--images", "one", "--until", "trian"], "There is no step"),
        (["--images", "one", "--date", "2026-03-01"], "cannot be rewound"),
        (["--images", "one", "--date", "1.3.2026"], "YYYY-MM-DD"),
        (["--images", "one", "--set", "model.weights=absent"], "absent does not exist"),
        (["--config", "absent.yaml"], "absent.yaml does not exist"),
    ],
)
def test_a_mistake_is_one_line(tmp_path, words, message):
    write_classes(tmp_path / "one", 3, ["red"])
    errors = chain.cli("run", *words, code=2, cwd=tmp_path).stderr
    assert re.fullmatch(f"(convert .*\n)?Error: .*{message}.*\n", errors)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--set", "airflow.schedule=daily"], "Did you mean @daily?"),
        (["--set", "airflow.schedule=0 25 * * *"], "hour (0-23)"),
        (["--set", "airflow.schedule=0 0 31 2 *"], "No such date"),
        (["--images", "nowhere"], "nowhere does not exist"),
        (["--images", "nowhere/{date}"], "No day matches"),
    ],
)
def test_a_local_airflow_is_not_started_for_a_dag_that_cannot_run(tmp_path, words, message):
    (error,) = chain.cli("airflow", *words, code=2, cwd=tmp_path, timeout=60).stderr.splitlines()
    assert message in error
    assert not any(tmp_path.iterdir())


def test_a_hold_has_an_exit_status_on_request_and_is_promoted_by_its_airflow_id(photos, workdir, tiny, tmp_path):
    chain.cli("run", *chain.arguments(photos, workdir, *tiny), "--fail-if-held")
    source = shutil.copytree(photos, tmp_path / "hard")
    for number in range(3):
        (source / f"red/odd-{number}.jpg").write_bytes(scene([9, number], colour="blue"))
    run_id = "manual__2026-03-02T09:30:00.5+00:00"
    names = [name_of_try("my-dag", run_id, this_try) for this_try in "abc"]
    for name, until in zip(names, ("export", "publish", "split"), strict=True):
        chain.run(source, workdir, *tiny, "gate.min_accuracy=1", run_id=name, until=until)
    held = ["--workdir", workdir, "--run-id", names[1]]
    chain.cli("run", *held)
    chain.cli("run", *held, "--fail-if-held", code=3)
    assert json.loads(chain.cli("publish", *held, "--fail-if-held", "--json", code=3).stdout)["outcome"] == "held_back"

    version = json.loads(chain.cli("promote", run_id, "--workdir", workdir, "--by", "Ada", "--json").stdout)
    assert (version["run"], version["version"], version["by"]) == (names[1], 2, "Ada")
    chain.cli("publish", *held, "--fail-if-held")
    chain.run(source, workdir, *tiny, run_id=name_of_try("other", run_id, "a"), until="export")
    assert "Several DAGs have a run" in chain.cli("promote", run_id, "--workdir", workdir, code=2).stderr


def test_unreachable_weights_are_one_line_before_any_work(photos, tmp_path):
    offline = os.environ | {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    errors = chain.cli("run", *chain.arguments(photos, tmp_path), code=1, env=offline).stderr
    assert re.search(r"^Error: Cannot download the weights of dinov2_small.*set model.weights", errors, re.M)
    assert not (tmp_path / "records").exists()


def test_predict(finished, photos, tmp_path):
    chain.cli(
        "predict", photos / "red", photos / "blue/0-0.jpg", "--workdir", finished[0], "--csv", tmp_path / "out.csv"
    )
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert len(rows) == 61
    assert sum(row["label"] == Path(row["source"]).parent.name for row in rows) >= 59
    (tmp_path / "labels.csv").write_text("a.jpg,red\n")
    refusal = chain.cli("predict", photos, "--workdir", finished[0], "--csv", tmp_path / "labels.csv", code=2).stderr
    assert "does not hold predictions" in refusal


def test_the_demo(tmp_path):
    result = json.loads(chain.cli("demo", "--json", cwd=tmp_path).stdout)
    assert (result["published"], result["date"], len(result["classes"])) == (True, "2026-01-05", 10)
    assert chain.served_accuracy(result) == result["test_accuracy"] > 0.93


def test_embed_and_transform_need_nothing_of_each_other(photos, tiny, tmp_path):
    words = [*chain.arguments(photos, tmp_path, *tiny), "--json"]
    result = json.loads(chain.cli("embed", *words).stdout)
    assert (list(result["seconds"]), result["embedded"]) == (["convert", "split", "embed"], 180)
    assert not imported_by("embed", *words, "--set=image.resize=pad") & HEAVY


AFTERWARDS = """
import sys
from photomill.pipeline.config import load_config
from photomill.pipeline.runner import run
run(load_config(images=sys.argv[1], workdir=sys.argv[2]), until="transform")
import pandas, pyarrow, tensorflow, jax, sklearn
assert len(pyarrow.table(pandas.DataFrame({"a": [1]}))) == 1 and tensorflow.keras.layers.Dense
run(load_config(None, ["beam.runner=DataflowRunner"], images=sys.argv[1], workdir=sys.argv[3]), until="convert")
"""


def test_a_program_keeps_its_libraries_after_a_run_and_is_told_of_beams_connectors(photos, tmp_path):
    command = [sys.executable, "-c", AFTERWARDS, photos, tmp_path / "one", tmp_path / "two"]
    errors = subprocess.run(command, capture_output=True, text=True).stderr
    assert "Import apache_beam before the first run" in errors.splitlines()[-1]
