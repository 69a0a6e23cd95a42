import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from photomill.components.core.models.architectures import ARCHITECTURES
from photomill.components.core.models.catalog import BACKBONES
from photomill.components.core.photos.picture import Geometry
from photomill.components.core.photos.pixels import centre, on_canvas, standardize
from photomill.components.core.runtime import frameworks
from photomill.components.core.runtime.errors import InputError
from tests.encoders import encoder_of, features_of
from tests.pictures import scene

# What timm and Transformers give for the same photo. `make check-backbones` writes it.
REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())


@pytest.mark.parametrize("name", REFERENCE)
def test_features_match_the_publishers_code(name):
    features = features_of(name, scene(0, (400, 300)))
    expected = np.array(list(REFERENCE[name].values()))
    assert np.linalg.norm(features[list(map(int, REFERENCE[name]))] - expected) < 0.01 * np.linalg.norm(expected)


def random_weights(name, size, folder):
    frameworks.keras().utils.set_random_seed(0)
    from photomill.components.core.models.on_keras import build_backbone

    save_file(build_backbone(name, size, None).current_tensors(), folder / "model.safetensors")
    return str(folder)


def pools_negative_values(layers, images):
    return layers.average(layers.max_pool(layers.conv_norm(images, "conv", "norm", 8, 3)))


@pytest.mark.parametrize(
    ("name", "size", "per_image"),
    [
        ("dinov2_small", 56, False),
        ("convnext_tiny", 64, False),
        ("mobilenet_v2", 64, True),
        ("efficientnet_b0", 75, False),
        ("resnet_18", 50, False),
        ("small_cnn", 32, False),
        ("pools_negative_values", 8, False),
    ],
)
def test_keras_openvino_and_the_exported_graph_agree(name, size, per_image, tmp_path, monkeypatch):
    monkeypatch.setitem(ARCHITECTURES, "pools_negative_values", pools_negative_values)
    monkeypatch.setitem(BACKBONES, "pools_negative_values", BACKBONES["small_cnn"])
    encoder = encoder_of(name, None if BACKBONES[name].repository else random_weights(name, size, tmp_path))
    statistics = {"mean": None, "std": None} if per_image else {}
    changes = {"geometry": Geometry(size=size, canvas=size + 4, resize="stretch"), **statistics}
    assert_that_all_agree(encoder.model_copy(update={"picture": encoder.picture.model_copy(update=changes)}))


def test_they_agree_on_several_views_too():
    encoder = encoder_of("dinov2_small")
    picture = encoder.picture.model_copy(update={"geometry": Geometry(size=112, canvas=112, resize="stretch")})
    wide = encoder.views[0].model_copy(update={"height": 56, "width": 112, "both_ways": True})
    other = encoder_of("mobilenet_v2").views[0].model_copy(update={"height": 56, "width": 56})
    assert_that_all_agree(encoder.model_copy(update={"picture": picture}).through(wide, other))


def assert_that_all_agree(encoder):
    from photomill.components.core.models.inference import _on_keras, forward_of
    from photomill.components.export.saved_model import _embedding

    picture, size = encoder.picture, encoder.picture.geometry.size
    photos = np.stack([on_canvas(scene(seed), picture.geometry) for seed in range(3)])
    images = frameworks.tensorflow().constant(
        standardize(np.float32(centre(photos, size)), picture.mean, picture.std, np)
    )
    expected = _on_keras(encoder).features(photos)

    def error(features):
        return np.linalg.norm(features - expected) / np.linalg.norm(expected)

    assert error(_embedding(encoder, True)[0](images).numpy()) < 1e-4
    assert error(forward_of(encoder, exact=True).features(photos)) < 1e-4
    assert error(forward_of(encoder, exact=False).features(photos)) < 0.1


def test_the_transformers_own_features_come_first_whether_or_not_its_patches_are_pooled():
    from photomill.components.export.saved_model import _embedding

    encoder = encoder_of("dinov2_small")
    picture = encoder.picture.model_copy(update={"geometry": Geometry(size=28, canvas=28, resize="stretch")})
    images = frameworks.tensorflow().random.stateless_normal((2, 28, 28, 3), (0, 0))
    small = encoder.model_copy(update={"picture": picture})
    own, pooled = (_embedding(small, pools)[0](images).numpy() for pools in (False, True))
    assert (own.shape[1], pooled.shape[1]) == (BACKBONES["dinov2_small"].width, 10_752)
    assert pooled[:, :384] == pytest.approx(own, abs=1e-4)


def test_openvino_is_loaded_without_its_telemetry():
    script = "import sys, photomill.components.core.models.on_openvino; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "openvino" in modules
    assert not [name for name in modules if "telemetry" in name or name.startswith(("tensorflow", "keras"))]


def test_efficientnet_b1_has_the_published_size():
    frameworks.keras()
    from photomill.components.core.models.on_keras import build_backbone

    model = build_backbone("efficientnet_b1", 32, None).model
    # timm's 7,794,184 parameters, less its ImageNet classifier.
    assert sum(np.prod(weight.shape) for weight in model.trainable_weights) == 7_794_184 - 1_281_000


def test_the_wrong_weights_are_refused(tmp_path):
    save_file({"conv1.weight": np.zeros((64, 3, 7, 7), np.float32)}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"does not fit mobilenet_v2: it has no tensor conv_stem\.weight"):
        features_of("mobilenet_v2", scene(0), str(tmp_path))


def test_every_download_is_pinned_to_a_commit():
    revisions = [backbone.revision for backbone in BACKBONES.values() if backbone.repository]
    assert {len(bytes.fromhex(revision)) for revision in revisions} == {20}
