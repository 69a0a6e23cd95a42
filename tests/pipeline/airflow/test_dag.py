"""The DAG file of this repository, under Airflow's own commands."""

import contextlib
import json
import os
import re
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
from airflow.dag_processing.dagbag import DagBag
bag = DagBag(sys.argv[1])
assert not bag.import_errors, bag.import_errors
heavy = sorted({"tensorflow", "apache_beam", "keras"} & set(sys.modules))
daily, descriptions = bag.dags["distributed"], {dag_id: dag.description for dag_id, dag in bag.dags.items()}
steps = {task.task_id: sorted(task.upstream_task_ids) for task in daily.tasks}
print(json.dumps([descriptions, steps, daily.get_task("train").max_active_tis_per_dag, heavy]))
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
        "late": settings | {"airflow.schedule": "0 25 * * *"},
        "endless": settings | {"airflow.timeout_minutes": 1e300},
        "mistyped copy": settings,
        "slow_serving": settings,
        ".#slow": {},
        "slow": settings | {"airflow": {"timeout_minutes": 0.02, "retries": 0}, "images": "list.csv"},
    }
    # Reading this never ends.
    os.mkfifo(home / "dags/list.csv")
    for name, config in configs.items():
        (home / f"dags/{name}.photomill.yaml").write_text(yaml.safe_dump(config))
    (home / "dags/binary.photomill.yaml").write_bytes(b"\xff\x00")
    (home / "dags/folder.photomill.yaml").mkdir()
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


def test_each_config_has_its_dags_whatever_the_others_hold_and_parsing_is_light(home):
    output = subprocess.run(
        [sys.executable, "-c", PARSE, home / "dags/photomill_dags.py"],
        env=environment(home),
        capture_output=True,
        check=True,
    ).stdout
    steps = {"convert": [], "split": ["convert"], "transform": ["split"], "embed": ["split"]}
    steps |= {"train": ["embed", "transform"], "evaluate": ["train"], "export": ["evaluate"], "publish": ["export"]}
    descriptions, *rest = json.loads(output.splitlines()[-1])
    assert rest == [steps | {"request_approval": ["publish"]}, 1, []]
    faults = {
        "binary": "is not valid YAML",
        "endless": "endless.photomill.yaml: ",
        "folder": "folder.photomill.yaml: ",
        "late": "late.photomill.yaml: airflow.schedule cannot be '0 25 * * *'",
        "mistyped_copy_ID": "'mistyped copy' cannot be a DAG's id",
        "slow_serving_ID": "belongs to the serving DAG of slow",
        "wrong": "Did you mean train.epochs?",
    }
    found = {re.sub("_[0-9a-f]{6}$", "_ID", dag_id): text for dag_id, text in descriptions.items()}
    sound = {name + suffix for name in ("distributed", "mistyped", "slow") for suffix in ("", "_serving")}
    assert set(found) == sound | set(faults)
    assert all(fault in found[name] for name, fault in faults.items()), found


@pytest.mark.slow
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
