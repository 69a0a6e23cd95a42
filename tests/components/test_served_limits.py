"""The SavedModel refuses from the header what it could not decode in 2 GB."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from photomill.components.core.runtime import frameworks
from photomill.components.predict import predict
from tests.components.core.photos.test_formats import FRAMES, SERVABLE, chunk, quadrants
from tests.pictures import encode, scene, scene_image


def blank_png(width, height, has_alpha=False, before=b"", after=b""):
    row = bytes(1 + (4 * width if has_alpha else -(-width // 8)))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, *((8, 6) if has_alpha else (1, 0)), 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(row * height, 1))
    return b"\x89PNG\r\n\x1a\n" + before + header + after + pixels + chunk(b"IEND", b"")


def patched(data, marker, offset, layout, *values):
    at, new = data.index(marker) + offset, struct.pack(layout, *values)
    return data[:at] + new + data[at + len(new) :]


GIF, PROGRESSIVE = encode(quadrants(), "GIF"), encode(quadrants(), progressive=True)
TOO_LARGE = {
    "png": (blank_png(17_000, 17_000), "17000 x 17000"),
    "strip": (blank_png(90_000, 500), "90000 x 500"),
    "long": (blank_png(200_000, 1), "200000 x 1"),
    "jpeg": (patched(scene(0), b"\xff\xc0", 5, ">HH", 16_000, 20_000), "20000 x 16000"),
    "progressive": (patched(PROGRESSIVE, b"\xff\xc2", 5, ">HH", 9000, 12_000), "12000 x 9000"),
    "bmp": (patched(encode(quadrants(), "BMP"), b"BM", 18, "<ii", 9000, -8000), "9000 x 8000"),
    "gif": (patched(GIF, b"GIF8", 6, "<HH", 9000, 8000), "9000 x 8000"),
    "gif frame": (patched(GIF, b",\0\0\0\0", 5, "<HH", 9000, 8000), "9000 x 8000"),
    "webp": (patched(encode(quadrants(), "WEBP"), b"RIFF", 26, "<HH", 9000, 8000), "9000 x 8000"),
    "lossless webp": (
        patched(encode(quadrants(), "WEBP", lossless=True), b"RIFF", 21, "<I", 8999 + (7999 << 14)),
        "9000 x 8000",
    ),
    "animated webp": (patched(encode(quadrants(), "WEBP", **FRAMES), b"RIFF", 24, "<HxH", 5999, 4999), "6000 x 5000"),
    "late header": (blank_png(17_000, 17_000, before=chunk(b"abCd", bytes([0, 0, 0, 9] * 2))), "not a sound"),
    "packed texts": (blank_png(9, 9, after=chunk(b"zTXt", b"k\0\0" + zlib.compress(bytes(10**6))) * 99), "not a sound"),
    "tiff": (encode(quadrants(), "TIFF"), "not a sound"),
    "empty": (b"", "not a sound"),
}


@pytest.fixture(scope="module")
def serve(done):
    tf = frameworks.tensorflow()
    model = tf.saved_model.load(done.saved_model)
    return lambda files: model.signatures["serving_default"](image_bytes=tf.constant(files))["probabilities"].numpy()


@pytest.mark.parametrize("kind", TOO_LARGE)
def test_a_file_past_a_limit_is_refused_by_its_place_and_size(serve, kind):
    data, cause = TOO_LARGE[kind]
    with pytest.raises(frameworks.tensorflow().errors.InvalidArgumentError, match=f"Photo 1 of .* {cause}"):
        serve([scene(0), data])


def test_a_file_of_too_many_bytes_is_refused(serve):
    with pytest.raises(frameworks.tensorflow().errors.InvalidArgumentError, match="80 MiB"):
        serve([scene(0) + bytes(81 * 2**20)])


def test_every_format_gets_in_and_an_animation_is_its_first_frame(serve):
    answers = dict(zip(SERVABLE, serve([data for data, _ in SERVABLE.values()]), strict=True))
    assert answers["animated gif"] == pytest.approx(answers["png"])
    assert answers["animated webp"] == pytest.approx(answers["png"])
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (200, 300), np.uint8))
    moving = encode(noise, "GIF", comment=b"a" * 600, loop=0, save_all=True, append_images=[noise.rotate(180)])
    assert serve([moving]) == pytest.approx(serve([encode(noise, "PNG")]))


def test_answers_keep_their_order_when_a_request_is_decoded_in_parts(serve):
    files = [scene(seed, colour=colour) for seed, colour in enumerate(["red", "green", "blue"] * 2)]
    files.insert(3, blank_png(5000, 4000))
    assert serve(files) == pytest.approx(np.concatenate([serve([file]) for file in files]), abs=1e-5)


def test_photos_that_a_server_refuses_are_still_tested_and_labelled(photos, work, scored, tmp_path):
    scene_image(5, colour="red").resize((99_000, 170)).save(tmp_path / "strip.png", compress_level=1)
    rows = [f"{file},{file.parent.name},{'test' if file.stem == '0-0' else 'train'}" for file in photos.glob("*/*")]
    (tmp_path / "list.csv").write_text("\n".join(["path,label,split", *rows, "strip.png,red,test"]))
    assert scored(tmp_path / "list.csv")().checked == 4
    description = Path(work.saved_model, "assets.extra/photomill/model.json")
    description.write_text(description.read_text().replace("model.safetensors", "gone.safetensors"))
    assert [row.label for row in predict(work.saved_model, [str(tmp_path / "strip.png")])] == ["red"]
