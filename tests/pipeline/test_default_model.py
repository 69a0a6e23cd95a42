"""The default backbone on real images."""

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from photomill.components.core.serving.predictor import Predictor
from photomill.components.predict import predict
from tests import chain


def write_digits(folder, photos):
    """Real handwriting at any place and size, in light or dark ink, so that its pixels alone tell little."""
    pixels, digits = load_digits(return_X_y=True, n_class=5)
    random = np.random.default_rng(0)
    for number, (values, digit) in enumerate(zip(pixels[:photos], digits, strict=False)):
        side = int(random.integers(40, 64))
        strokes = Image.fromarray(np.uint8(values.reshape(8, 8) * 255 / 16)).resize((side * 3 // 4, side))
        ink, paper = random.permutation([random.integers(0, 100, 3), random.integers(156, 256, 3)]).tolist()
        image = Image.new("RGB", (96, 96), tuple(paper))
        image.paste(tuple(ink), tuple(random.integers(0, 96 - side, 2).tolist()), strokes)
        (folder / str(digit)).mkdir(parents=True, exist_ok=True)
        image.save(folder / f"{digit}/{number}.png")
    return folder


def test_it_reads_handwriting_that_random_weights_cannot(tmp_path):
    """With the same weights shuffled, the accuracy is about that of a guess."""
    result = chain.run(write_digits(tmp_path / "in", 250), tmp_path / "work", "split.test=25")
    assert result["published"]
    assert chain.served_accuracy(result) == result["test_accuracy"] > 0.75


def test_another_head_shares_its_embeddings_and_reads_only_the_class_token(photos, tmp_path):
    chain.run(photos, tmp_path, "image.size=28", until="embed")
    result = chain.run(photos, tmp_path, "image.size=28", "model.l2=0.01", until="export")
    assert (result["embedded"], Predictor(result["saved_model"]).trained.width) == (0, 384)
    assert predict(result["saved_model"], [str(photos / "red/0-0.jpg")])[0].label == "red"
