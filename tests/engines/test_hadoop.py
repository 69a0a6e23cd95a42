"""HDFS and YARN, on Hadoop's mini cluster."""

import json
import re
import signal
import site
import subprocess
import sys
import tarfile
import uuid
from pathlib import Path

import pytest
import requests
import yaml

from photomill.components.core.runtime.parallel import map_ahead
from photomill.components.core.store import storage
from tests import chain
from tests.engines.hadoop import mini_cluster
from tests.pipeline.test_training import SCRATCH, network

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def hadoop(tmp_path_factory):
    with mini_cluster(tmp_path_factory.mktemp("hadoop")) as addresses:
        yield addresses


@pytest.fixture
def home(hadoop):
    return f"{hadoop[0]}/test/{uuid.uuid4().hex}"


@pytest.fixture(scope="module")
def source(hadoop, photos):
    storage.copy_folder(str(photos), f"{hadoop[0]}/photos")
    return f"{hadoop[0]}/photos"


@pytest.fixture(scope="module")
def packed(hadoop, tmp_path_factory):
    """An environment that is gone from where it was made. It borrows this one's libraries, to stay small."""
    folder = tmp_path_factory.mktemp("packed")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "made"], check=True)
    (packages,) = folder.glob("made/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(f"import site; site.addsitedir({site.getsitepackages()[0]!r})\n")
    with tarfile.open(folder / "environment.tar.gz", "w:gz") as archive:
        archive.add(folder / "made", ".")
    (folder / "made").rename(folder / "gone")
    storage.copy(f"{folder}/environment.tar.gz", f"{hadoop[0]}/environment.tar.gz")
    return f"{hadoop[0]}/environment.tar.gz"


@pytest.fixture
def on_yarn(hadoop, packed):
    settings = {"address": hadoop[1], "queue": "ml", "environment": packed}
    return ["launch.engine=yarn", *(f"launch.yarn.{key}={value}" for key, value in settings.items())]


def cluster_get(hadoop, path):
    return requests.get(f"{hadoop[1]}/ws/v1/cluster/{path}", timeout=30).json()


def running(hadoop):
    return (cluster_get(hadoop, "apps?states=ACCEPTED,RUNNING")["apps"] or {}).get("app", [])


def containers(hadoop):
    if not (applications := running(hadoop)):
        return []
    attempts = f"apps/{applications[0]['id']}/appattempts"
    attempt = cluster_get(hadoop, attempts)["appAttempts"]["appAttempt"][-1]["appAttemptId"]
    found = (cluster_get(hadoop, f"{attempts}/{attempt}/containers") or {}).get("container", [])
    return [item for item in found if not item["containerId"].endswith("000001")] if isinstance(found, list) else []


def test_the_whole_chain_runs_on_hdfs(photos, tiny, finished, home):
    def upload(file):
        name = file.name.replace("0-1", "é [1], #?;%41")
        storage.copy(str(file), f"{home}/C# ?/2026-03-01/{file.parent.name}/{name}")

    list(map_ahead(upload, photos.glob("*/*"), 16))
    words = ["run", *chain.arguments(f"{home}/C# ?/{{date}}", f"{home}/work", *tiny), "--json"]
    result, _ = chain.result_of(chain.start(*words))
    assert (result["published"], result["version"]) == (True, 1)
    assert all(result[key] == finished[1][key] for key in ("images", "splits", "accuracy"))
    again, _ = chain.result_of(chain.start(*words))
    assert len(again["reused"]) == 7

    storage.write(f"{home}/C# ?/2026-03-01/red/0-0.jpg", (photos / "red/0-0.jpg").read_bytes() + b"\0")
    changed, _ = chain.result_of(chain.start(*words))
    assert changed["images"]["new"] == 1
    rows = json.loads(chain.cli("predict", f"{home}/C# ?/2026-03-01/red", "--workdir", f"{home}/work", "--json").stdout)
    assert sum(row["label"] == "red" for row in rows) > 50
    assert (
        "Removed 1 run" in chain.cli("clean", "--workdir", f"{home}/work", "--keep-runs=1", "--keep-versions=1").stdout
    )


def test_the_museum_recipe_trains_in_containers_and_survives_a_death(hadoop, source, home, on_yarn, tiny, tmp_path):
    recipe = yaml.safe_load((ROOT / "examples/museum.yaml").read_text())
    storage.copy(tiny[1].partition("=")[2], f"{home}/weights.safetensors")
    startup = f"""export PYTHONPATH={ROOT} DIED={tmp_path}/died
echo "rank $PHOTOMILL_RANK runs $(python -c 'import sys; print(sys.prefix)') with ${{NOTHING:-}}{{{{text}}}}"
"""
    resources = {
        "default": {"cores": 1, "memory_gb": 2},
        "worker": {"cores": 2, "memory_gb": 3, "node_label": recipe["launch"]["resources"]["worker"]["node_label"]},
        "ps": {"memory_gb": 4},
    }
    settings = [
        *(*tiny, *on_yarn, f"model.weights={home}/weights.safetensors", f"launch.yarn.startup={startup}"),
        *("train.workers=2", "train.parameter_servers=1", "train.max_steps=120", "train.learning_rate=0.05"),
        *(f"launch.resources={json.dumps(resources)}", "train.callbacks=tests.hooks:DieOnce"),
    ]
    arguments = chain.arguments(source, f"{home}/work", *settings)
    process = chain.start("run", "--config", ROOT / "examples/museum.yaml", *arguments, "--json")
    granted = chain.wait_for(lambda: process.poll() is not None or (len(found := containers(hadoop)) == 5 and found))
    queues = [application["queue"] for application in running(hadoop)]
    result, log = chain.result_of(process)

    labelled = [node["id"] for node in cluster_get(hadoop, "nodes")["nodes"]["node"] if node.get("nodeLabels")]
    assert sorted((int(c["allocatedMB"]), int(c["allocatedVCores"]), c["nodeId"] in labelled) for c in granted) == [
        *[(2048, 1, False)] * 2,
        *[(3072, 2, True)] * 2,
        (4096, 1, False),
    ]
    assert queues == ["root.ml"]
    hooks = re.findall(r"rank (\d) runs \S+/environment with \{\{text\}\}", log)
    assert sorted(hooks) == sorted("01234" * 2)
    assert "Restarting from the last checkpoint" in log
    trained = chain.report_of(result, "train")
    assert trained["members"] == ["chief", "worker", "worker", "ps", "evaluator"]
    assert trained["stages"]["head"]["resumed_from"] > 0
    assert result["published"]
    assert result["accuracy"] > 0.8
    assert chain.wait_for(lambda: not running(hadoop), 60)


def test_all_reduce_on_yarn(source, home, on_yarn):
    settings = [*SCRATCH, *on_yarn, "train.epochs=8", "train.workers=2", "launch.resources={default: {memory_gb: 3}}"]
    result, log = chain.result_of(chain.start("evaluate", *chain.arguments(source, f"{home}/w", *settings), "--json"))
    first, second = re.findall(r"ends with weights (\w+)", log)
    assert first == second
    assert network(result)["batch_size"] == 32
    assert result["accuracy"] > 0.8


@pytest.mark.parametrize(
    ("setting", "code", "message"),
    [
        ("launch.yarn.startup=echo no licence; exit 7", 1, r"no licence\n.*ended with status 7"),
        ("train.device=gpu", 2, "TensorFlow finds no GPU"),
        ("launch.yarn.queue=none", 1, "unknown queue"),
        ("launch.resources={train: {memory_gb: 999}}", 1, "memory size .* is larger than"),
    ],
)
def test_failures_come_back_with_their_cause(hadoop, source, home, on_yarn, setting, code, message):
    arguments = chain.arguments(source, f"{home}/work", *SCRATCH, *on_yarn, "train.retries=0", setting)
    assert re.search(message, chain.cli("train", *arguments, code=code).stderr)
    assert chain.wait_for(lambda: not running(hadoop), 60)


def test_cancelling_ends_the_application(hadoop, source, home, on_yarn):
    arguments = chain.arguments(source, f"{home}/work", *SCRATCH, *on_yarn, "launch.yarn.startup=sleep 600")
    process = chain.start("train", *arguments)
    chain.wait_for(lambda: containers(hadoop) or process.poll() is not None)
    process.send_signal(signal.SIGTERM)
    process.communicate()
    assert process.returncode == 128 + signal.SIGTERM
    assert chain.wait_for(lambda: not running(hadoop), 30)
