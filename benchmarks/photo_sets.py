"""Sets of distinct photos, made from a folder of class folders when it has too few."""

import random
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

CAMERA = (4000, 3000)


def groups(draw: int = 0) -> str:
    """A setting by which variants of one photo share a split, as they must for a true accuracy.

    Each of 20 draws takes other letters around the photo's number into the group's name, and so gives another split.
    """
    before, after = "-of-"[4 - draw % 5 :], ".jpg"[: draw // 5]
    return rf"source.group_pattern=({before}\d+{after})[.jpg]*$"


def originals(folder: Path) -> list[Path]:
    files = sorted(file for file in folder.glob("*/*") if file.suffix.lower() in (".jpg", ".jpeg"))
    if not files:
        raise SystemExit(f"{folder} has no class folders with JPEGs in them.")
    random.Random(0).shuffle(files)
    return files


def photo_set(source: Path, folder: Path, photos: int, from_camera: bool = False) -> Path:
    """The first `photos` of an endless series: the originals, and then ever new variants of them."""
    files = originals(source)
    places = [divmod(at, len(files)) for at in range(photos)]
    jobs = [
        (files[number], folder / files[number].parent.name / f"{variant}-of-{number}.jpg", variant, from_camera)
        for variant, number in places
    ]
    return _made(folder, jobs)


def dated_set(source: Path, folder: Path, photos: int, classes: int, days: list[str]) -> Path:
    """A folder per day. Each class is the variants of one original."""
    files = originals(source)
    if len(files) < classes:
        raise SystemExit(f"{classes:,} classes need as many photos, and {source} has {len(files):,}.")
    jobs = [
        (
            files[at % classes],
            folder / days[at * len(days) // photos] / f"{at % classes:04}/{at}.jpg",
            1 + at // classes,
            False,
        )
        for at in range(photos)
    ]
    return _made(folder, jobs)


def _made(folder: Path, jobs: list[tuple[Path, Path, int, bool]]) -> Path:
    if not (folder / ".done").exists():
        with ProcessPoolExecutor() as pool:
            list(pool.map(_write, *zip(*jobs, strict=True), chunksize=16))
        (folder / ".done").touch()
    return folder


def _write(file: Path, target: Path, variant: int, from_camera: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if not (variant or from_camera):
        target.write_bytes(file.read_bytes())
        return
    draw, image = random.Random(target.name), Image.open(file).convert("RGB")
    (width, height), share = image.size, draw.uniform(0.6, 0.95)
    left, top = draw.uniform(0, 1 - share) * width, draw.uniform(0, 1 - share) * height
    box = (left, top, left + share * width, top + share * height)
    image = image.resize(CAMERA if from_camera else image.size, Image.Resampling.BICUBIC, box)
    image = ImageEnhance.Brightness(ImageOps.mirror(image) if variant % 2 else image).enhance(draw.uniform(0.8, 1.2))
    if from_camera:
        # Sensor noise, without which the file would be a quarter of a real one's size and far quicker to decode.
        noise = np.random.default_rng(draw.getrandbits(32)).integers(-6, 7, (*CAMERA[::-1], 1), np.int16)
        image = Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))
    image.save(target, quality=90)
