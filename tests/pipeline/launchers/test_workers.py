"""Training on several devices and in several real processes."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests import chain
from tests.pictures import write_classes
from tests.pipeline.test_training import SCRATCH, network

WITH_HOOKS = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
TWO_TENSORFLOW_DEVICES = """
from photomill.components.core.runtime import frameworks
from photomill.pipeline.cli import main
config = frameworks.tensorflow().config
(cpu,) = config.list_physical_devices("CPU")
config.set_logical_device_configuration(cpu, [config.LogicalDeviceConfiguration()] * 2)
# Take the path of several GPUs, where XLA compiles each replica's gradients.
from photomill.components.train import tf_backend
tf_backend.COMPILED_ON = ("cpu",)
main()
"""


def fingerprints(log):
    return re.findall(r"worker \d ends with weights (\w+)", log)


def member(process, rank):
    members = (
        child for child in psutil.Process(process.pid).children() if child.environ().get("PHOTOMILL_RANK") == str(rank)
    )
    return next(members)


def has_checkpoint(workdir):
    return any(workdir.glob("steps/train/*/checkpoints/network/*.npz"))


@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_two_devices(photos, workdir, backend):
    words = [
        "run",
        *chain.arguments(photos, workdir, *SCRATCH, "train.epochs=8", f"train.backend={backend}"),
        "--until=evaluate",
        "--json",
    ]
    command = [sys.executable, "-c", TWO_TENSORFLOW_DEVICES] if backend == "tensorflow" else [chain.PHOTOMILL]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    process = subprocess.Popen(
        [*command, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment
    )
    result, _ = chain.result_of(process)
    assert result["device"].endswith("(2 devices)")
    assert (network(result)["batch_size"], network(result)["learning_rate"]) == (32, pytest.approx(0.002 * 2**0.5))
    assert result["accuracy"] > 0.8


@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_all_reduce_survives_a_killed_worker_and_exports(photos, workdir, backend):
    settings = [
        *SCRATCH,
        "train.epochs=8",
        "train.workers=2",
        f"train.backend={backend}",
        "train.callbacks=tests.hooks:Slowly",
    ]
    process = chain.start("export", *chain.arguments(photos, workdir, *settings), "--json", env=WITH_HOOKS)
    chain.wait_for(lambda: has_checkpoint(workdir) or process.poll() is not None)
    member(process, 1).kill()
    result, log = chain.result_of(process)
    assert "Restarting from the last checkpoint" in log
    assert network(result)["resumed_from"] > 0
    first, second = fingerprints(log)
    assert first == second
    assert chain.served_accuracy(result) == result["test_accuracy"] > 0.8


def test_workers_share_out_the_embedding(photos, workdir, tiny, finished):
    shutil.rmtree(workdir / "embeddings")
    result, log = chain.result_of(
        chain.start("evaluate", *chain.arguments(photos, workdir, *tiny, "train.workers=2"), "--json")
    )
    shares = [int(number) for number in re.findall(r"\d embedded (\d+) photos", log)]
    assert len(shares) == 2
    assert sum(shares) == len(chain.embedded_ids(workdir)) == 180
    assert result["accuracy"] == finished[1]["accuracy"]


def rank(cluster, at, *words):
    place = {"cluster": cluster, "task": {"type": "worker", "index": at}}
    return chain.start(*words, env=os.environ | {"TF_CONFIG": json.dumps(place)})


def two_ranks():
    return {"worker": [f"127.0.0.1:{chain.free_port()}" for _ in range(2)]}


@pytest.mark.timeout(240)
def test_workers_find_their_places_from_tf_config_and_train_on_the_chiefs_photos(photos, workdir, tiny, tmp_path):
    source, cluster = shutil.copytree(photos, tmp_path / "in"), two_ranks()
    words = ["run", *chain.arguments(source, workdir, *tiny, "train.mode=fine_tune", "train.epochs=2"), "--json"]
    chief = rank(cluster, 0, *words)
    chain.wait_for(lambda: len(list(workdir.glob("steps/split/*/manifest.json"))) == 2)
    write_classes(source, 3, seed=1)
    other = rank(cluster, 1, *words)
    try:
        result, log = chain.result_of(chief)
        output, other_log = other.communicate()
    finally:
        chief.kill()
        other.kill()
    assert (other.returncode, output, result["images"]["accepted"]) == (0, "", 180)
    assert fingerprints(log) == fingerprints(other_log) != []
    assert chain.report_of(result, "train")["members"] == ["chief", "worker"]
    assert len(list(workdir.glob("runs/*"))) == 2


@pytest.mark.parametrize(("settings", "code"), [([], 0), (["train.callbacks=absent:hook"], 2)])
def test_ranks_end_with_a_chief_that_does_not_train(photos, workdir, tiny, settings, code):
    cluster = two_ranks()
    ranks = [rank(cluster, at, "run", *chain.arguments(photos, workdir, *tiny, *settings)) for at in range(2)]
    errors = [process.communicate(timeout=120)[1] for process in ranks]
    assert [process.returncode for process in ranks] == [code, code], errors


def test_training_that_resumes_on_more_devices_runs_to_its_end(photos, workdir, tmp_path):
    settings = [
        *SCRATCH,
        "train.epochs=5",
        "train.backend=jax",
        "train.callbacks=tests.hooks:DieOnce",
        "train.retries=0",
    ]
    words = ["train", *chain.arguments(photos, workdir, *settings), "--json"]
    environment = WITH_HOOKS | {"DIED": str(tmp_path / "died")}
    chain.cli(*words, code=1, env=environment)
    stage = network(json.loads(chain.cli(*words, env=environment | {"JAX_NUM_CPU_DEVICES": "4"}).stdout))
    assert (stage["batch_size"], stage["resumed_from"] > 0) == (64, True)
    assert [row["epoch"] for row in stage["history"]] == [1, 2, 3, 4, 5]


def test_killing_the_run_leaves_no_worker(photos, workdir):
    process = chain.start("train", *chain.arguments(photos, workdir, *SCRATCH, "train.workers=2"))
    workers = chain.wait_for(lambda: len(children := psutil.Process(process.pid).children()) == 2 and children)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert chain.wait_for(lambda: not any(map(chain.is_alive, workers)), 30)
