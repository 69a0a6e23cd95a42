"""Photos that the tests make for themselves."""

import functools
import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

COLOURS = {"red": (200, 40, 40), "green": (40, 170, 60), "blue": (40, 70, 210), "yellow": (220, 200, 40)}
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def encode(image, kind="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **({"quality": 92} if kind == "JPEG" else {}) | options)
    return buffer.getvalue()


def scene_image(seed, size=(64, 48), colour=None):
    """Random shapes on a random smooth background. With `colour`, most of it has that tint."""
    random = np.random.default_rng(seed)
    coarse = random.integers(0, 256, (4, 5, 3), dtype=np.uint8)
    image = Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(image)
    for _ in range(6):
        left, top = random.uniform(0, 0.8, 2) * size
        width, height = random.uniform(0.1, 0.3, 2) * size
        draw.ellipse((left, top, left + width, top + height), tuple(random.integers(0, 256, 3).tolist()))
    return Image.blend(image, Image.new("RGB", size, COLOURS[colour]), 0.6) if colour else image


def scene(seed, size=(64, 48), colour=None):
    return encode(scene_image(seed, size, colour))


def write_classes(folder, per_class=40, classes=("red", "green", "blue"), seed=0):
    """Class folders that any model can learn. Different seeds give different photos."""
    for colour in classes:
        Path(folder, colour).mkdir(parents=True, exist_ok=True)
        for number in range(per_class):
            photo = scene([seed, list(COLOURS).index(colour), number], colour=colour)
            Path(folder, colour, f"{seed}-{number}.jpg").write_bytes(photo)
    return Path(folder)


@functools.cache
def digits():
    """scikit-learn's handwritten digits as (name, JPEG), in a fixed random order. A model gets some of them wrong."""
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    images = (Image.fromarray(np.uint8(255 - values.reshape(8, 8) * 255 / 16)) for values in pixels)
    files = [encode(image.resize((32, 32), Image.Resampling.BICUBIC)) for image in images]
    return [(DIGITS[labels[at]], files[at]) for at in np.random.default_rng(0).permutation(len(files))]


def write_digits(folder, start, stop, classes=DIGITS[:7], label=lambda name: name):
    """A range of the digits of these classes, each in the folder that `label` gives its name."""
    for number, (name, file) in [*enumerate(pair for pair in digits() if pair[0] in classes)][start:stop]:
        path = Path(folder, label(name), f"{name}-{number}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file)
    return Path(folder)
