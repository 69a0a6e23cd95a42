"""Every config in `examples/` runs to the end. Only locations and sizes are changed."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from photomill.components.core.models.weights import fetch_weights
from photomill.pipeline import runner
from photomill.pipeline.config import load_config
from tests import chain
from tests.components.core.sources.test_listing import write_tfrecord
from tests.pictures import write_classes
from tests.pipeline.launchers.test_workers import fingerprints

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, images, workdir, *settings):
    result = runner.run(load_config(EXAMPLES / name, settings, images=images, workdir=workdir))
    assert Path(result["saved_model"], "saved_model.pb").exists()
    return result, chain.report_of(result, "train")


def floats(file, mode="RGB"):
    return (np.asarray(Image.open(file).convert(mode).resize((32, 32))) / 255).ravel().tolist()


def test_museum(photos, tmp_path):
    rows = [
        {"image/encoded": [file.read_bytes()], "label": [int(name == "red")]}
        for name in ("red", "blue")
        for file in photos.glob(f"{name}/*")
    ]
    write_tfrecord(tmp_path / "in/museum.tfrecords", rows)
    small = [
        f"model.weights={fetch_weights('mobilenet_v2', None)}",
        "image.size=64",
        "train.max_steps=100",
        "train.workers=2",
        "launch.engine=local",
    ]
    result, trained = run("museum.yaml", tmp_path / "in", tmp_path / "work", *small)
    assert trained["members"] == ["chief", "worker", "worker", "ps", "ps", "evaluator"]
    assert trained["stages"]["head"]["steps"] == 100
    assert result["accuracy"] > 0.8


def test_flowers(photos, tmp_path):
    rows = [
        {"image": floats(file), "shape": [32, 32, 3], "label": [file.parent.name.encode()], "label_int": [0]}
        for file in photos.glob("*/*")
    ]
    for number in range(2):
        write_tfrecord(tmp_path / f"in/all-0000{number}-of-00002.gz", rows[number::2], "GZIP")
    result, trained = run(
        "flowers.yaml", tmp_path / "in", tmp_path / "work", "image.canvas=96", "image.size=64", "train.epochs=6"
    )
    assert list(trained["stages"]) == ["network"]
    assert result["accuracy"] > 0.6


def test_multi_gpu(photos, tmp_path):
    result, _ = run("multi_gpu.yaml", photos, tmp_path, "train.epochs=15")
    assert chain.served_accuracy(result) == result["test_accuracy"] > 0.8


def test_experiment(tmp_path, monkeypatch, capfd):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLES))
    for seed, name in enumerate(["train", "eval"]):
        write_classes(tmp_path / "in" / name, 40, seed=seed)
    result, trained = run("experiment.yaml", tmp_path / "in", tmp_path / "work", "train.max_steps=80")
    assert (result["splits"]["train"], trained["members"]) == (120, ["chief", "worker", "worker", "ps", "evaluator"])
    assert "my hook: epoch 0" in capfd.readouterr().err
    evaluator = json.loads(Path(result["tensorboard"], "network-evaluator/scores.json").read_text())
    assert evaluator[-1]["step"] == trained["stages"]["network"]["steps"]
    assert evaluator[-1]["eval_loss"] == pytest.approx(
        trained["stages"]["network"]["history"][-1]["eval_loss"], rel=0.01
    )
    assert result["accuracy"] > 0.8


@pytest.mark.slow
def test_galaxies_under_mpirun(photos, tmp_path):
    if not shutil.which("mpirun"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Open MPI is not installed")
    rows = [
        {"image": floats(file, "L"), "label": [float(name == "red")]}
        for name in ("red", "green")
        for file in photos.glob(f"{name}/*")
    ]
    write_tfrecord(tmp_path / "in/galaxies.tfrecords", rows)
    small = ["source.record_shape=[32,32,1]", "image.size=32", "train.max_steps=3", "train.batch_size=8"]
    small.append("model.backbone=efficientnet_b0")
    mpirun = [
        "mpirun",
        "-n",
        "2",
        "--oversubscribe",
        "--bind-to",
        "none",
        "--mca",
        "oob_tcp_if_include",
        "lo",
        *["--allow-run-as-root"] * (os.geteuid() == 0),
    ]
    words = [
        "run",
        "--config",
        EXAMPLES / "galaxies.yaml",
        *chain.arguments(tmp_path / "in", tmp_path / "work", *small),
        "--json",
    ]
    result, log = chain.result_of(
        subprocess.Popen([*mpirun, chain.PHOTOMILL, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    )
    first, second = fingerprints(log)
    assert first == second
    assert chain.report_of(result, "train")["stages"]["network"]["batch_size"] == 16
    assert Path(result["saved_model"], "saved_model.pb").exists()


def test_the_daily_example_is_valid():
    assert load_config(EXAMPLES / "daily.photomill.yaml").source.window_days == 180
