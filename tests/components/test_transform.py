from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from photomill.components.core.photos.pixels import on_canvas, standardize
from photomill.components.core.runtime import frameworks
from tests.pictures import scene, write_classes


@pytest.mark.parametrize("standardization", ["dataset", "per_image"])
def test_it_analyses_train_alone_and_its_graph_matches_training(work, tmp_path, standardization):
    write_classes(tmp_path / "in/train", 20, ["red", "green"])
    write_classes(tmp_path / "in/train", 30, ["red"], seed=1)
    for seed, name in enumerate(["val", "test"], 2):
        write_classes(tmp_path / "in" / name, 40, ["green"], seed)
    work.split(tmp_path / "in")
    report = work.transform(["green", "red"], standardization)
    assert (report.classes, report.counts) == (["green", "red"], [20, 50])
    pixels = np.stack([np.asarray(Image.open(file)) / 255 for file in Path(tmp_path, "in/train").glob("*/*")])
    assert report.channel_mean == pytest.approx(pixels.mean((0, 1, 2)), abs=0.005)
    assert report.channel_std == pytest.approx(pixels.std((0, 1, 2)), abs=0.005)

    tf, picture = frameworks.tensorflow(), report.picture
    output = frameworks.tensorflow_transform().TFTransformOutput(work.output("transform"))
    features = output.transform_raw_features({"image_bytes": tf.constant([scene(0)]), "label": tf.constant(["red"])})
    expected = standardize(np.float32(on_canvas(scene(0), picture.geometry)[None]), picture.mean, picture.std, np)
    assert np.abs(features["image"].numpy() - expected).max() < 1e-4
    assert features["label_id"].numpy().tolist() == [1]
