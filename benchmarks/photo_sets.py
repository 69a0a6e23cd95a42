"""Sets of distinct photos, made from a folder of class folders when it has too few."""

import os
import random
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

# Variants of one photo must share a split, or every accuracy would be inflated.
GROUPS = r"source.group_pattern=-of-(\d+)\.jpg$"
CAMERA = (4000, 3000)


def originals(folder: Path) -> list[Path]:
    files = sorted(file for file in folder.glob("*/*") if file.suffix.lower() in (".jpg", ".jpeg"))
    if not files:
        raise SystemExit(f"{folder} has no class folders with JPEGs in them.")
    random.Random(0).shuffle(files)
    return files


def photo_set(source: Path, folder: Path, photos: int, from_camera: bool = False) -> Path:
    """The first `photos` of an endless series: the originals, and then ever new variants of them."""
    if not (folder / ".done").exists():
        files = originals(source)
        jobs = [(files[at % len(files)], at % len(files), at // len(files), folder, from_camera) for at in range(photos)]
        with ProcessPoolExecutor() as pool:
            list(pool.map(_write, *zip(*jobs, strict=True), chunksize=16))
        (folder / ".done").touch()
    return folder


def link(file: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    os.link(file, target)


def _write(file: Path, number: int, variant: int, folder: Path, from_camera: bool) -> None:
    target = folder / file.parent.name / f"{variant}-of-{number}.jpg"
    target.parent.mkdir(parents=True, exist_ok=True)
    if not (variant or from_camera):
        target.write_bytes(file.read_bytes())
        return
    draw, image = random.Random(f"{number} {variant}"), Image.open(file).convert("RGB")
    (width, height), share = image.size, draw.uniform(0.6, 0.95)
    left, top = draw.uniform(0, 1 - share) * width, draw.uniform(0, 1 - share) * height
    box = (left, top, left + share * width, top + share * height)
    image = image.resize(CAMERA if from_camera else image.size, Image.Resampling.BICUBIC, box)
    image = ImageEnhance.Brightness(ImageOps.mirror(image) if variant % 2 else image).enhance(draw.uniform(0.8, 1.2))
    if from_camera:
        # Sensor noise, without which the file would be a quarter of a real one's size and far quicker to decode.
        noise = np.random.default_rng(number).integers(-6, 7, (*CAMERA[::-1], 1), np.int16)
        image = Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))
    image.save(target, quality=90)
