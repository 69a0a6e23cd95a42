import re
import runpy
from pathlib import Path

import pytest

from photomill.components.core.runtime.errors import InputError
from photomill.pipeline.config import Config, load_config, setting_fields

ROOT = Path(__file__).parents[2]


def test_overrides_win_over_the_file_and_paths_follow_the_file(tmp_path):
    file = tmp_path / "config.yaml"
    file.write_text(
        "images: photos/{date}\ntrain:\n  epochs: 3\n  learning_rate: 1e-3\nmodel.hidden: 16\naugment: {}\n"
    )
    config = load_config(file, ["train.epochs=5", r"source.group_pattern=[a-z]{2}\d+"])
    assert (config.images, config.workdir) == (f"{tmp_path}/photos/{{date}}", str(Path("photomill-work").absolute()))
    assert (config.train.epochs, config.train.learning_rate, config.model.hidden) == (5, 0.001, (16,))
    assert config.source.group_pattern == r"[a-z]{2}\d+"
    assert config.augment is not None
    assert Config.model_validate(config.model_dump(mode="json")) == config


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", "Did you mean train.epochs?"),
        ("backbone=resnet_50", "Did you mean model.backbone?"),
        ("model.backbone=mobilenetv2", "Did you mean mobilenet_v2?"),
        ("train.mode=finetune", "Did you mean fine_tune?"),
        ("train.epochs=many", "train.epochs cannot be 'many'"),
        ("train.epochs=true", "train.epochs cannot be True"),
        ("train.workers=0", "greater than or equal to 1"),
        ("train=3", "It is a section"),
        ("split.eval=95", "must stay below 100"),
        ("image.size=100", "multiple of 14"),
        ("source.group_pattern=(", "not a regular expression"),
        ("airflow.timezone=Paris", "unknown time zone"),
        ("train.epochs", "KEY=VALUE"),
    ],
)
def test_mistakes_are_refused_with_the_nearest_name(override, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_config(None, [override])


def test_the_docs_list_every_setting_as_the_code_describes_it():
    page = (ROOT / "docs/settings.md").read_text()
    assert re.findall(r"^\| `([\w.]+)` \|", page, re.M) == list(setting_fields())
    assert page == runpy.run_path(str(ROOT / "docs/make_settings.py"))["PAGE"]
