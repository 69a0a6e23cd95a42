"""Steps as pods, on a real control plane."""

import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest
import yaml

from photomill.pipeline.launchers.processes import CLEAN_UP_SECONDS, child
from photomill.pipeline.step_names import STEP_NAMES
from tests import chain
from tests.engines.kubernetes import control_plane, kubectl
from tests.engines.kubernetes.node import MISSING_IMAGE, Node
from tests.pipeline.test_training import SCRATCH, network

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubernetes")
    with control_plane(folder), Node(folder) as node, pytest.MonkeyPatch.context() as patch:
        for words in (
            "create namespace ml",
            f"apply --filename={ROOT}/examples/kubernetes-role.yaml",
            "create rolebinding user --namespace=ml --role=photomill-launcher --user=user",
        ):
            kubectl(folder, *words.split(), check=True)
        patch.setenv("KUBECONFIG", str(folder / "user"))
        yield node


@pytest.fixture
def config(node, photos, tmp_path):
    """The example, with a folder of this machine as its volume."""
    node.pods.clear()
    settings = yaml.safe_load((ROOT / "examples/kubernetes.yaml").read_text())
    pod = settings["launch"]["kubernetes"]["pod_template"]["spec"]
    pod["volumes"] = [{"name": "data", "hostPath": {"path": str(tmp_path)}}]
    pod["containers"][0]["volumeMounts"][0]["mountPath"] = str(tmp_path)
    pod["containers"][0]["env"] = [
        {"name": "PYTHONPATH", "value": str(ROOT)},
        {"name": "DIED", "value": f"{tmp_path}/died"},
    ]
    shutil.copytree(photos, tmp_path / "in $(HOME) $$/2026-03-01")
    file = tmp_path / "cluster.photomill.yaml"
    file.write_text(yaml.safe_dump(settings | {"images": "in $(HOME) $$/{date}", "workdir": "work"}))
    return file


def left(node):
    return kubectl(node.folder, "get", "jobs,pods", "--namespace=ml", "--output=name", check=True).stdout.split()


def words(config, *settings):
    return ["--config", config, *(f"--set={setting}" for setting in settings)]


@pytest.mark.slow
def test_the_chain_runs_in_pods_and_a_group_restarts_after_a_death(node, config):
    settings = [*SCRATCH, "train.epochs=8", "train.callbacks=tests.hooks:DieOnce"]
    result, log = chain.result_of(chain.start("run", *words(config, *settings), "--json"))
    assert result["published"]
    assert chain.served_accuracy(result) == result["test_accuracy"] > 0.8
    assert (result["images"]["new"], result["reused"]) == (180, [])
    assert network(result)["resumed_from"] > 0
    first, second = re.findall(r"\[(?:chief 0|worker 1)\].* ends with weights (\w+)", log)
    assert first == second

    seen = [
        (pod["metadata"]["name"].split("-")[1], pod["spec"]["containers"][0], pod["spec"].get("nodeSelector"))
        for pod in node.pods.values()
    ]
    asked = [(step, box["image"].rpartition("-")[2], box["resources"]["requests"], on) for step, box, on in seen]
    assert asked == [
        ("convert", "airflow:0.2.0", {"cpu": "8", "memory": "6Gi"}, None),
        ("transform", "trainer:0.2.0", {"cpu": "2", "memory": "6Gi"}, None),
        *[("train", "trainer:0.2.0", {"cpu": "8", "memory": "32Gi", "nvidia.com/gpu": "1"}, {"pool": "gpu"})] * 4,
        ("publish", "trainer:0.2.0", {"cpu": "2", "memory": "6Gi"}, None),
    ]
    addresses = {file.read_text().partition(":")[0] for file in config.parent.glob("work/steps/train/**/address-*")}
    assert len(addresses) == 4
    assert chain.wait_for(lambda: not left(node), 30)


@pytest.mark.slow
def test_a_dag_runs_its_tasks_as_pods(node, config, tiny, tmp_path):
    settings = yaml.safe_load(config.read_text())
    settings |= {"train": {}, "image": {"size": 32}}
    settings["model"] = {"backbone": "small_cnn", "weights": tiny[1].partition("=")[2]}
    config.write_text(yaml.safe_dump(settings))
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags/dag.py").write_text(
        f"from photomill.pipeline.airflow.dag import build_dag\ndag = build_dag('cluster', {str(config)!r})"
    )
    environment = {"AIRFLOW_HOME": str(tmp_path), "AIRFLOW__CORE__LOAD_EXAMPLES": "False"}
    for command in ("db migrate", "dags test cluster 2026-03-01"):
        with child([sys.executable, "-m", "airflow", *command.split()], environment) as process:
            assert process.wait() == 0
    assert chain.versions(tmp_path / "work") == [1]
    steps = [name.split("-")[1] for name in node.pods]
    assert sorted(steps) == sorted(STEP_NAMES)

    # The serving DAG's commands need the work directory too, so they are pods as well.
    node.pods.clear()
    chain.run(tmp_path / settings["images"], tmp_path / "work", *tiny, "split.test=30", until="export", run_id="other")
    form = json.dumps({"action": "Promote", "run": "other", "reason": "--a $(HOME) reason"})
    with child(
        [sys.executable, "-m", "airflow", "dags", "test", "cluster_serving", "--conf", form], environment
    ) as job:
        assert job.wait() == 0
    assert [name.split("-")[1] for name in node.pods] == ["versions", "promote"]
    served = json.loads(chain.cli("versions", "--workdir", tmp_path / "work", "--json").stdout)[-1]
    assert (served["version"], served["reason"]) == (2, "--a $(HOME) reason")


@pytest.mark.parametrize(
    ("setting", "code", "message"),
    [
        ("images=/absent", 2, "Error: /absent does not exist"),
        (f"launch.resources={{default: {{image: {MISSING_IMAGE}}}}}", 1, "ImagePullBackOff: no such image"),
        ("launch.resources={default: {image: a, node_label: 'not a label'}}", 2, "refuses: .*nodeSelector"),
        ("launch.kubernetes.namespace=other", 2, "refuses: .*forbidden"),
    ],
)
def test_failures_come_back_with_their_cause(node, config, setting, code, message):
    assert re.search(message, chain.cli("convert", *words(config, setting), code=code).stderr)
    assert chain.wait_for(lambda: not left(node), 30)


TOO_LARGE = "launch.resources={default: {image: a, gpus: 3}}"


def test_a_waiting_pod_says_why_and_cancelling_removes_it(node, config):
    process = chain.start("convert", *words(config, TOO_LARGE))
    assert any("Insufficient nvidia.com/gpu" in line for line in process.stderr)
    process.send_signal(signal.SIGTERM)
    process.communicate()
    assert chain.wait_for(lambda: not left(node), 30)


def test_an_airflow_task_that_ends_takes_its_job_along(node, config):
    with child([chain.PHOTOMILL, "convert", *map(str, words(config, TOO_LARGE))], {}, CLEAN_UP_SECONDS):
        chain.wait_for(lambda: len(left(node)) == 2, 60)
    assert chain.wait_for(lambda: not left(node), 30)


def test_a_retry_replaces_the_job_of_a_launcher_that_was_killed(node, config):
    process = chain.start("convert", *words(config, TOO_LARGE), "--run-id=one")
    chain.wait_for(lambda: len(left(node)) == 2, 60)
    process.kill()
    process.communicate()
    result = json.loads(chain.cli("convert", *words(config), "--run-id=one", "--json").stdout)
    assert result["images"]["accepted"] == 180
    assert chain.wait_for(lambda: not left(node), 30)


def test_without_a_cluster(config):
    done = chain.cli("convert", *words(config), code=2, env=os.environ | {"KUBECONFIG": "/absent"})
    assert "No Kubernetes cluster is configured" in done.stderr
