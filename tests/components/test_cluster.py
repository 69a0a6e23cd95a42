import json
import os
import signal
import subprocess
import sys

import pytest

from photomill.components.core.runtime.cluster import find_cluster
from photomill.components.core.runtime.errors import InputError
from photomill.components.core.settings import TrainSettings

CLUSTER = {"ps": ["c:1"], "worker": ["b:1", "b:2"], "chief": ["a:1"]}


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, None),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "4"}, None),
        ({"SLURM_PROCID": "2", "SLURM_STEP_NUM_TASKS": "4"}, ("worker", 2, 4)),
        ({"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "2"}, ("chief", 0, 2)),
        ({"TF_CONFIG": json.dumps({"cluster": CLUSTER, "task": {"type": "ps", "index": 0}})}, ("ps", 3, 4)),
        (
            {"TF_CONFIG": json.dumps({"cluster": CLUSTER, "task": {"type": "evaluator", "index": 0}})},
            ("evaluator", 4, 5),
        ),
    ],
)
def test_a_process_finds_its_place(monkeypatch, environment, expected):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    place = find_cluster(TrainSettings())
    assert (place and (place.members[place.rank].role, place.rank, len(place.members))) == expected


def test_a_bad_tf_config_is_named(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": CLUSTER, "task": {"type": "worker", "index": 2}}))
    with pytest.raises(InputError, match="TF_CONFIG"):
        find_cluster(TrainSettings())


MEMBER = """
import sys, time
from photomill.components.core import settings
from photomill.components.core.runtime import cluster
from photomill.pipeline.launchers import meeting
meeting.SILENCE_SECONDS = 3
with meeting.join(cluster.find_cluster(settings.TrainSettings()), sys.argv[1]) as group:
    time.sleep(2)
    print(*(member.address for member in group.members), flush=True)
    time.sleep(600)
"""


def test_a_frozen_member_ends_the_others(tmp_path):
    chief, worker = (
        subprocess.Popen(
            [sys.executable, "-c", MEMBER, tmp_path],
            env=os.environ | {"SLURM_PROCID": str(rank), "SLURM_STEP_NUM_TASKS": "2", "SLURM_JOB_ID": "7"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in range(2)
    )
    try:
        assert chief.stdout.readline() == worker.stdout.readline()
        worker.send_signal(signal.SIGSTOP)
        assert "worker 1 of the group has stopped answering" in chief.communicate(timeout=60)[1]
        assert chief.returncode == 1
    finally:
        for process in (chief, worker):
            process.kill()
            process.communicate()
