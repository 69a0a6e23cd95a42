"""Training on photos, in one process."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from photomill.components.core.models.trained import TrainedModel
from photomill.components.core.runtime import frameworks
from photomill.components.core.runtime.errors import InputError
from photomill.components.core.serving.saved_model import TRAINED_FOLDER
from tests import chain
from tests.pictures import write_classes

pytestmark = pytest.mark.usefixtures("one_core")

SCRATCH = [
    "model.backbone=small_cnn",
    "image.size=32",
    "image.standardize=backbone",
    "train.mode=scratch",
    "train.batch_size=16",
]


def network(result):
    return chain.report_of(result, "train")["stages"]["network"]


def backbone_of(result):
    return load_file(f"{result['saved_model']}/{TRAINED_FOLDER}/backbone.safetensors")


def test_fine_tuning_starts_from_the_head_and_keeps_batchnorm_statistics(photos, workdir, tiny):
    result = chain.run(photos, workdir, *tiny, "train.mode=fine_tune", "train.epochs=6", "train.learning_rate=0.002")
    stage, before, after = network(result), load_file(tiny[1].partition("=")[2]), backbone_of(result)
    assert stage["history"][0]["epoch"] == 0
    assert stage["history"][0]["eval_accuracy"] > 0.8
    assert stage["epoch"] > 0
    assert (after["conv0.weight"] != before["conv0.weight"]).any()
    assert (after["bn0.running_mean"] == before["bn0.running_mean"]).all()
    assert chain.served_accuracy(result) == result["test_accuracy"] > 0.9
    # Twice the multiply-adds of the six convolutions, and a little for the rest.
    assert 1 <= stage["flops_per_photo"] / (2 * 9 * (256 * (96 + 1024) + 64 * 6144 + 16 * 24576)) < 1.15
    assert "Photos per second" in Path(result["report"]).read_text()

    (events,) = Path(result["tensorboard"], "network").iterdir()
    scalars = [
        value
        for event in frameworks.tensorflow().compat.v1.train.summary_iterator(str(events))
        for value in event.summary.value
    ]
    assert [value.simple_value for value in scalars if value.tag == "eval_loss"] == pytest.approx(
        [row["eval_loss"] for row in stage["history"]]
    )


def test_starting_from_the_served_model(photos, workdir, tiny, tmp_path):
    settings = [*tiny, "train.mode=fine_tune", "train.epochs=2", "train.from_served=true"]
    first = chain.run(photos, workdir, *settings)
    assert first["published"]
    assert "train" in chain.run(photos, workdir, *settings)["reused"]

    source = write_classes(shutil.copytree(photos, tmp_path / "grown"), 10, seed=1)
    second = chain.run(source, workdir, *settings, "train.learning_rate=1e-12", "split.test=30")
    assert backbone_of(second)["conv0.weight"] == pytest.approx(backbone_of(first)["conv0.weight"], abs=1e-7)
    seen = TrainedModel.load(f"{first['saved_model']}/{TRAINED_FOLDER}").seen
    assert chain.report_of(second, "evaluate")["photos"] <= 210 - len(seen) < second["splits"]["test"]
    judged = [row for row in chain.predictions(second) if row["predicted"]]
    assert len(judged) == 210 - len(seen)


def test_a_killed_training_resumes_and_ends_as_if_it_had_not_been(photos, workdir, tmp_path, monkeypatch):
    settings = [*SCRATCH, "train.epochs=4", "train.callbacks=tests.hooks:DieOnce"]
    monkeypatch.setenv("DIED", str(tmp_path / "died"))
    chain.cli(
        "train", *chain.arguments(photos, workdir, *settings), code=-9, env=os.environ | {"PYTHONPATH": str(Path.cwd())}
    )
    resumed = chain.run(photos, workdir, *settings, until="train")
    stage, file = network(resumed), Path(resumed["tensorboard"]).with_name("backbone.safetensors")
    weights = load_file(file)
    assert stage["resumed_from"] > 0

    shutil.rmtree(file.parent)
    assert network(chain.run(photos, workdir, *settings, until="train"))["resumed_from"] == 0
    assert all(np.allclose(value, weights[name], atol=1e-5) for name, value in load_file(file).items())


def test_early_stopping_keeps_the_best_epoch(photos, workdir, tiny):
    diverging = ["train.optimizer=rmsprop", "train.learning_rate=3", "train.schedule=constant", "train.patience=2"]
    stage = chain.report_of(chain.run(photos, workdir, *tiny, *diverging, until="train"), "train")["stages"]["head"]
    losses = [row["eval_loss"] for row in stage["history"]]
    assert len(losses) == np.argmin(losses) + 3 < 100
    assert losses[stage["epoch"] - 1] <= min(losses) * 1.03


def test_a_callback_and_a_step_limit_stop_training(photos, workdir, tiny):
    def head(setting):
        return chain.report_of(chain.run(photos, workdir, *tiny, setting, until="train"), "train")["stages"]["head"]

    assert len(head("train.callbacks=tests.hooks:StopAfterTwo")["history"]) == 2
    assert head("train.max_steps=7")["steps"] == 7


@pytest.mark.parametrize("precision", ["mixed_bfloat16", "mixed_float16"])
def test_mixed_precision_learns(photos, workdir, precision):
    stage = network(
        chain.run(photos, workdir, *SCRATCH, "train.epochs=2", f"train.precision={precision}", until="train")
    )
    assert stage["history"][1]["loss"] < stage["history"][0]["loss"]


def test_a_loss_that_is_not_finite_stops_the_run(photos, workdir):
    with pytest.raises(InputError, match=r"no longer finite.*Lower train\.learning_rate"):
        chain.run(photos, workdir, *SCRATCH, "train.optimizer=sgd", "train.learning_rate=1e30")


@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_asking_for_a_missing_gpu_is_an_error(photos, workdir, tiny, backend):
    words = ["train", *chain.arguments(photos, workdir, *tiny, "train.device=gpu", f"train.backend={backend}")]
    errors = chain.cli(*words, code=2, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}).stderr
    assert errors.splitlines()[-1].startswith("Error: train.device=gpu, but")
