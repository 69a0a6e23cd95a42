"""`train.effort=thorough`, on photos whose class shows only at full size."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from photomill.components.core.runtime.errors import InputError
from photomill.components.predict import predict
from photomill.pipeline.config import load_config
from tests import chain
from tests.pictures import scene_image

pytestmark = pytest.mark.usefixtures("one_core")
THOROUGH, LARGE = "train.effort=thorough", "small_cnn at 64 x 64 px"


def write_day(root, day, per_class):
    """Stripes a pixel wide, which cancel out when the photo is halved."""
    stripes = np.resize([-40, 40], 64)
    for number, (label, pattern) in enumerate({"down": stripes[:, None], "across": stripes[:, None, None]}.items()):
        folder = root / f"photos/2026-03-0{day}/{label}"
        folder.mkdir(parents=True)
        for photo in range(per_class):
            pixels = 48 + 0.6 * np.asarray(scene_image([day, number, photo], (64, 64))) + pattern
            Image.fromarray(np.uint8(pixels)).save(folder / f"{photo}.png")


def run(root, *settings, **options):
    return chain.run(f"{root}/photos/{{date}}", root / "work", *settings, **options)


def choice_of(result):
    return chain.report_of(result, "train")["choice"]


@pytest.fixture(scope="module")
def first_day(tiny, tmp_path_factory):
    """More photos than the first round takes. It stops before `publish`, so no model is served."""
    root = tmp_path_factory.mktemp("first")
    write_day(root, 1, 250)
    return root, run(root, *tiny, THOROUGH, until="export")


@pytest.fixture
def root(first_day, tmp_path):
    return shutil.copytree(first_day[0], tmp_path / "copy")


def test_it_finds_what_the_usual_size_loses_and_shows_what_it_tried(first_day):
    root, result = first_day
    choice = choice_of(result)
    assert LARGE in choice["views"]
    assert choice["attempts"][0]["accuracy"] < 0.7 and result["accuracy"] > 0.95
    assert {attempt["photos"] for attempt in choice["attempts"]} == {
        choice["attempts"][0]["photos"],
        result["splits"]["train"] + result["splits"]["eval"],
    }
    assert LARGE in Path(result["report"]).read_text()
    assert chain.served_accuracy(result) == result["test_accuracy"]
    assert predict(result["saved_model"], [f"{root}/photos/2026-03-01/down/0.png"])[0].label == "down"


def test_a_repeat_does_nothing_again(root, tiny):
    assert {"embed", "train"} <= set(run(root, *tiny, THOROUGH, until="train", run_id="again")["reused"])


def test_later_days_keep_the_choice_until_half_of_the_photos_are_new(first_day, root, tiny):
    write_day(root, 2, 10)
    second = run(root, *tiny, THOROUGH, until="evaluate")
    assert (second["embedded"], choice_of(second)) == (20, choice_of(first_day[1]))
    assert "train" in run(root, *tiny, THOROUGH, until="train", run_id="again")["reused"]
    write_day(root, 3, 450)
    assert choice_of(run(root, *tiny, THOROUGH, until="train"))["marks"] != choice_of(second)["marks"]


def test_workers_share_out_the_search(first_day, tiny, tmp_path):
    result = chain.run(f"{first_day[0]}/photos/{{date}}", tmp_path, *tiny, THOROUGH, "train.workers=2", until="train")
    assert choice_of(result)["views"] == choice_of(first_day[1])["views"]
    assert 0 < result["embedded"] <= first_day[1]["embedded"]


@pytest.mark.parametrize("setting", ["train.mode=fine_tune", "model.l2=0.1", "model.backbone=my_module:build"])
def test_it_is_refused_where_it_would_do_nothing(setting):
    with pytest.raises(InputError, match=r"train\.effort=thorough needs"):
        load_config(None, [THOROUGH, setting])
