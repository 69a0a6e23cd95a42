"""The DAG file of this repository, under Airflow's own commands."""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import yaml

from tests import chain

ROOT = Path(__file__).parents[3]
AIRFLOW = str(Path(sys.executable).with_name("airflow"))
PARSE = """
import json, sys
from photomill.pipeline.airflow.dag import build_dags
dags = build_dags(sys.argv[1])
heavy = sorted({"tensorflow", "apache_beam", "keras"} & set(sys.modules))
steps = {task.task_id: sorted(task.upstream_task_ids) for task in dags[0].tasks}
print(json.dumps([[dag.dag_id for dag in dags], steps, dags[0].get_task("train").max_active_tis_per_dag, heavy]))
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory, photos, tiny, finished):
    home = tmp_path_factory.mktemp("airflow")
    shutil.copytree(ROOT / "dags", home / "dags")
    shutil.copytree(finished[0], home / "photomill/distributed")
    settings = {"images": str(photos)} | dict(setting.split("=") for setting in tiny)
    configs = {
        "distributed": settings | {"train.mode": "fine_tune", "train.epochs": 1},
        "mistyped": settings | {"images": "absent"},
        "wrong": settings | {"train.epoch": 3},
        "slow": settings | {"airflow": {"timeout_minutes": 0.02, "retries": 0}, "images": "list.csv"},
    }
    # Reading this never ends.
    os.mkfifo(home / "dags/list.csv")
    for name, config in configs.items():
        (home / f"dags/{name}.photomill.yaml").write_text(yaml.safe_dump(config))
    airflow(home, "db", "migrate")
    return home


def environment(home):
    return os.environ | {"AIRFLOW_HOME": str(home), "AIRFLOW__CORE__LOAD_EXAMPLES": "false"}


def airflow(home, *words, code=0):
    done = subprocess.run(
        [AIRFLOW, *words], env=environment(home), cwd=home, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert done.returncode == code, done.stdout
    return done.stdout


def query(home, sql):
    with contextlib.closing(sqlite3.connect(home / "airflow.db")) as database:
        return database.execute(sql).fetchall()


def test_each_config_is_a_dag_and_parsing_is_light(home):
    output = subprocess.run(
        [sys.executable, "-c", PARSE, home / "dags"], env=environment(home), capture_output=True, check=True
    ).stdout
    steps = {"convert": [], "split": ["convert"], "transform": ["split"], "embed": ["split"]}
    steps |= {"train": ["embed", "transform"], "evaluate": ["train"], "export": ["evaluate"], "publish": ["export"]}
    assert json.loads(output.splitlines()[-1]) == [["distributed", "mistyped", "slow", "wrong"], steps, 1, []]


def test_dags_test_trains_on_two_workers_and_publishes(home):
    log = airflow(home, "dags", "test", "distributed", "--conf", '{"workers": 2}')
    assert "in 2 processes" in log
    assert chain.versions(home / "photomill/distributed") == [1, 2]
    assert [json.loads(extra)["version"] for (extra,) in query(home, "select extra from asset_event")] == [2]


def test_bad_input_is_not_retried(home):
    assert "absent does not exist" in airflow(home, "dags", "test", "mistyped", code=1)
    assert query(
        home, "select state, try_number from task_instance where dag_id = 'mistyped' and task_id = 'convert'"
    ) == [("failed", 1)]


def test_a_wrong_config_fails_its_own_dag_and_says_why(home):
    assert "Did you mean train.epochs?" in airflow(home, "dags", "test", "wrong", code=1)


def test_a_timeout_leaves_no_process(home):
    assert "AirflowTaskTimeout" in airflow(home, "dags", "test", "slow", code=1)
    commands = [" ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"])]
    assert not [command for command in commands if str(home / "dags/slow") in command]
