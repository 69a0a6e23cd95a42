import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from photomill.components import frameworks
from photomill.components.errors import InputError
from tests.encoders import features_of
from tests.pictures import scene

# What timm and Transformers give for the same photo. `make check-backbones` writes it.
REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())


@pytest.mark.parametrize("name", REFERENCE)
def test_features_match_the_publishers_code(name):
    features = features_of(name, scene(0, (400, 300)))
    expected = np.array(list(REFERENCE[name].values()))
    assert np.linalg.norm(features[list(map(int, REFERENCE[name]))] - expected) < 0.01 * np.linalg.norm(expected)


def test_efficientnet_b1_has_the_published_size():
    frameworks.keras()
    from photomill.components.models.backbones import build_backbone

    model = build_backbone("efficientnet_b1", 32, None).model
    # timm's 7,794,184 parameters, less its ImageNet classifier.
    assert sum(np.prod(weight.shape) for weight in model.trainable_weights) == 7_794_184 - 1_281_000


def test_the_wrong_weights_are_refused(tmp_path):
    save_file({"conv1.weight": np.zeros((64, 3, 7, 7), np.float32)}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"does not fit mobilenet_v2: it has no tensor conv_stem\.weight"):
        features_of("mobilenet_v2", scene(0), str(tmp_path))
