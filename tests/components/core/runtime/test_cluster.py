import json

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
