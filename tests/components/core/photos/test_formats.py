"""Every kind of file gives the right picture, in training and in the served graph alike."""

import functools
import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from photomill.components.convert.inspect import inspect
from photomill.components.core.photos.decode import BadPhoto, decode, orientation
from photomill.components.core.photos.picture import Geometry
from photomill.components.core.photos.pixels import centre, on_canvas
from photomill.components.core.runtime import frameworks
from tests.pictures import encode, scene, scene_image

GEOMETRY = Geometry(size=32, canvas=32, resize="stretch")
CORNERS = np.uint8([[(220, 30, 30), (30, 200, 30)], [(30, 30, 220), (240, 240, 240)]])
GREYS = np.uint8([[20, 90], [160, 230]])


def quadrants(values=CORNERS, size=(96, 64)):
    return Image.fromarray(values).resize(size, Image.Resampling.NEAREST)


def corners(pixels):
    height, width = pixels.shape[:2]
    return pixels[height // 4 :: height // 2, width // 4 :: width // 2].astype(int)


@functools.cache
def _graph(geometry):
    tf = frameworks.tensorflow()
    from photomill.components.core.photos.graph import to_pixels

    return tf.function(lambda files: to_pixels(files, geometry), [tf.TensorSpec([None], tf.string)], autograph=False)


def served(data, geometry=GEOMETRY):
    return _graph(geometry)([data]).numpy()[0]


def trained(data, geometry=GEOMETRY):
    return centre(on_canvas(inspect(data, geometry.decoded_side).image, geometry), geometry.size)


def heic(image, **options):
    buffer = io.BytesIO()
    pillow_heif.from_pillow(image).save(buffer, quality=95, **options)
    return buffer.getvalue()


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_16_bit_rgb():
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in np.asarray(quadrants()).astype(np.uint16) * 257)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 96, 64, 16, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


GREY_RGB = np.repeat(GREYS[..., None], 3, 2)
WITH_ALPHA = np.dstack([CORNERS, np.uint8([[255, 0], [128, 255]])])
ON_WHITE = np.uint8([[(220, 30, 30), (255, 255, 255)], [(142, 142, 237), (240, 240, 240)]])
PALETTE = quadrants().quantize(4)
GREEN_INDEX = PALETTE.getpixel((90, 0))
FRAMES = {"save_all": True, "append_images": [Image.new("RGB", (96, 64), "black")]}


def with_green_as(colour):
    return np.uint8([[CORNERS[0, 0], colour], CORNERS[1]])


SERVABLE = {
    "jpeg": (encode(quadrants()), CORNERS),
    "progressive": (encode(quadrants(), progressive=True), CORNERS),
    "trailing bytes": (encode(quadrants()) + b"\0motion photo" * 50, CORNERS),
    "stray bytes before a marker": (encode(quadrants()).replace(b"\xff\xdb", b"\0\0\xff\xdb", 1), CORNERS),
    "grey jpeg": (encode(quadrants(GREYS)), GREY_RGB),
    "cmyk": (encode(quadrants().convert("CMYK")), CORNERS),
    "png": (encode(quadrants(), "PNG"), CORNERS),
    "grey png": (encode(quadrants(GREYS), "PNG"), GREY_RGB),
    "1-bit png": (encode(quadrants(GREYS > 128), "PNG"), 255 * (GREY_RGB > 128)),
    "palette png": (encode(PALETTE, "PNG"), CORNERS),
    "transparent palette png": (encode(PALETTE, "PNG", transparency=GREEN_INDEX), with_green_as((255, 255, 255))),
    "alpha png": (encode(quadrants(WITH_ALPHA), "PNG"), ON_WHITE),
    "grey alpha png": (encode(quadrants(GREYS).convert("LA"), "PNG"), GREY_RGB),
    "16-bit grey png": (encode(quadrants(GREYS.astype(np.uint16) * 257), "PNG"), GREY_RGB),
    "16-bit rgb png": (png_16_bit_rgb(), CORNERS),
    "webp": (encode(quadrants(), "WEBP", quality=95), CORNERS),
    "alpha webp": (encode(quadrants(WITH_ALPHA), "WEBP", lossless=True), ON_WHITE),
    "animated webp": (encode(quadrants(), "WEBP", lossless=True, **FRAMES), CORNERS),
    "animated gif": (encode(PALETTE, "GIF", **FRAMES), CORNERS),
    "transparent gif": (encode(PALETTE, "GIF", transparency=GREEN_INDEX), with_green_as((0, 0, 0))),
    "bmp": (encode(quadrants(), "BMP"), CORNERS),
    "32-bit bmp": (encode(quadrants().convert("RGBA"), "BMP"), CORNERS),
    "palette bmp": (encode(PALETTE, "BMP"), CORNERS),
}
OTHERS = {
    "tiff": (encode(quadrants(), "TIFF", compression="tiff_lzw"), CORNERS),
    "16-bit tiff": (encode(quadrants(GREYS.astype(np.uint16) * 257), "TIFF"), GREY_RGB),
    "float tiff": (encode(quadrants(GREYS.astype(np.float32) / 255), "TIFF"), GREY_RGB),
    "heic": (heic(quadrants()), CORNERS),
}


@pytest.mark.parametrize("kind", SERVABLE | OTHERS)
def test_colours_and_geometry(kind):
    data, expected = (SERVABLE | OTHERS)[kind]
    assert np.abs(corners(trained(data)) - expected).max() <= 4
    if kind in SERVABLE:
        assert np.abs(corners(served(data)) - expected).max() <= 4
        assert np.abs(served(data) - trained(data)).mean() < 1


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIC"])
@pytest.mark.parametrize("turn", range(1, 9))
def test_exif_orientations(kind, turn):
    exif, stored = Image.Exif(), quadrants()
    exif[0x010F], exif[0x0112] = "camera", turn
    exif.endian = "<" if turn % 2 else ">"
    stored.info["exif"] = exif.tobytes()
    expected = np.asarray(ImageOps.exif_transpose(stored))
    data = heic(quadrants(), exif=exif.tobytes()) if kind == "HEIC" else encode(quadrants(), kind, exif=exif)
    assert decode(data, 320).pixels.shape == expected.shape
    assert np.abs(corners(trained(data)) - corners(expected)).max() <= 5
    if kind not in ("TIFF", "HEIC"):
        assert np.abs(corners(served(data)) - corners(expected)).max() <= 5


@given(st.lists(st.tuples(st.integers(6, 31), st.integers(0, 255)), max_size=3), st.integers(6, 40))
def test_malformed_exif_fails_nothing_and_both_sides_agree(damage, length):
    exif = Image.Exif()
    exif[0x0112] = 6
    block = bytearray(exif.tobytes())
    for at, value in damage:
        block[at] = value
    data = encode(quadrants(), exif=bytes(block[:length]))
    assert isinstance(orientation(data), int)
    assert np.abs(corners(served(data)) - corners(trained(data))).max() <= 5


@pytest.mark.parametrize("resize", ["stretch", "crop", "pad"])
@pytest.mark.parametrize("size", [(500, 333), (61, 240), (20, 20), (56, 28), (224, 448), (1, 700), (1400, 1001)])
def test_a_plain_jpeg_is_stored_untouched_and_served_as_trained(resize, size):
    data, geometry = scene(1, size), Geometry(size=96, canvas=112, resize=resize)
    assert inspect(data, geometry.decoded_side).image == data
    assert (served(data, geometry) == trained(data, geometry)).all()


def test_padding_keeps_proportions():
    pixels = trained(encode(Image.new("RGB", (200, 100), "white")), Geometry(size=32, canvas=32, resize="pad"))
    assert (pixels[:, 16, 0] > 128).tolist() == [False] * 8 + [True] * 16 + [False] * 8


def test_a_12_megapixel_photo_is_shrunk_and_still_served_alike():
    exif, geometry = Image.Exif(), Geometry(size=224, canvas=224, resize="stretch")
    exif[0x0112] = 6
    data = encode(scene_image(2, (4000, 3000)), exif=exif)
    assert Image.open(io.BytesIO(inspect(data, 320).image)).size == (375, 500)
    assert np.abs(served(data, geometry) - trained(data, geometry)).mean() < 0.7
    assert (served(data, geometry) == on_canvas(inspect(data, 320, exact=True).image, geometry)).all()


@pytest.mark.parametrize(
    ("kind", "size"), [("PNG", (2001, 1303)), ("WEBP", (643, 4001)), ("BMP", (2565, 2563)), ("PNG", (9000, 300))]
)
def test_a_large_photo_of_another_format_is_served_exactly_as_it_is_scored(kind, size):
    pixels = np.random.default_rng(0).integers(0, 256, (*size[::-1], 4), np.uint8)
    data = encode(Image.fromarray(pixels), kind, **{"PNG": {"compress_level": 0}, "WEBP": {"method": 0}}.get(kind, {}))
    geometry = Geometry(size=320, canvas=320, resize="stretch")
    assert (served(data, geometry) == on_canvas(inspect(data, 320, exact=True).image, geometry)).all()


def _claiming_size(side):
    data = encode(quadrants())
    at = data.index(b"\xff\xc0") + 5
    return data[:at] + struct.pack(">HH", side, side) + data[at + 4 :]


WHOLE = scene(3, (300, 200))


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html><html>403 Forbidden</html>", "HTML page"),
        (b"just some text", "not a JPEG"),
        (WHOLE[: len(WHOLE) // 2], "truncated"),
        (WHOLE[:100], "truncated"),
        (WHOLE[: len(WHOLE) // 2] + b"\xff\xd9", "damaged"),
        (encode(scene_image(3), "PNG")[:900], "truncated"),
        (encode(scene_image(3), "WEBP")[:300], "truncated"),
        (_claiming_size(60_000), "250 megapixels"),
        (encode(Image.new("1", (20_000, 20_000)), "PNG"), "250 megapixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused_with_their_reason(data, reason):
    with pytest.raises(BadPhoto, match=reason):
        inspect(data, 320)
