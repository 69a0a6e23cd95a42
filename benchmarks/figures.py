"""Compares the accuracy that a run reports with what its model then gets on new photos.

    python benchmarks/figures.py PHOTOS [SET ...] [--set KEY=VALUE]

PHOTOS has a folder of unrelated JPEGs per class, from which sources with copies, bursts and few labels are made.
Each SET has the folders `train`, which is the source, and `test`, which stands for new photos.
"""

import argparse
import random
import shutil
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from statistics import mean

from PIL import Image, ImageOps

from photomill.components.core.data.reports import RunResult
from photomill.components.predict import predict
from photomill.pipeline.config import load_config
from photomill.pipeline.runner import run

SUBJECTS, FEW, DRAWS = 250, 60, 20
chance = random.Random(0)


def augmented(image: Image.Image) -> list[Image.Image]:
    left, top = (chance.randrange(side // 4) for side in image.size)
    cropped = image.crop((left, top, left + image.width * 3 // 4, top + image.height * 3 // 4))
    tilted = image.rotate(chance.choice([-1, 1]) * chance.uniform(8, 20), Image.Resampling.BILINEAR)
    return [image, ImageOps.mirror(image), image.transpose(Image.Transpose.ROTATE_90), tilted, cropped]


def burst(image: Image.Image) -> list[Image.Image]:
    corners = [(chance.randrange(12), chance.randrange(12)) for _ in range(5)]
    return [image.crop((left, top, left + image.width - 12, top + image.height - 12)) for left, top in corners]


def write_source(folder: Path, files: list[Path], variants: Callable[[Image.Image], list[Image.Image]] | None) -> Path:
    """Names are random, so that only the pixels show what is related."""
    shutil.rmtree(folder, ignore_errors=True)
    for file in files:
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        for image in variants(Image.open(file).convert("RGB")) if variants else ():
            image.save(folder / file.parent.name / f"{uuid.uuid4().hex}.jpg", quality=90)
        if variants is None:
            shutil.copy(file, folder / file.parent.name)
    return folder


def trial(source: Path, new: list[Path], workdir: Path) -> tuple[RunResult, float]:
    """The run's result, and its model's accuracy on the new photos."""
    result = run(load_config(None, options.set, images=str(source), workdir=str(workdir)), until="export")
    rows = predict(result["saved_model"], [str(file) for file in new])
    return result, mean(row.label == Path(row.source).parent.name for row in rows)


def show(name: str, result: RunResult, true: float) -> None:
    reported = "{:.1%} ({:.1%} to {:.1%})".format(result["accuracy"], *result["interval"])
    print(f"| {name} | {result['test_accuracy']:.1%} | {reported} | {true:.1%} |", flush=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos", type=Path)
parser.add_argument("sets", nargs="*", type=Path)
parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
options = parser.parse_args()

photos = sorted(options.photos.resolve().glob("*/*.jpg"))
chance.shuffle(photos)
half = len(photos) // 2
print("| Source | Its test split | Reported (95% interval) | On new photos |\n|---|---|---|---|", flush=True)
with tempfile.TemporaryDirectory() as scratch:
    made, work = Path(scratch, "source"), Path(scratch, "work")
    for name, variants in (("flipped, turned and cropped copies", augmented), ("bursts of five", burst)):
        show(
            f"{SUBJECTS} with {name}", *trial(write_source(made, photos[:SUBJECTS], variants), photos[SUBJECTS:], work)
        )
    show(f"{half} as they are", *trial(write_source(made, photos[:half], None), photos[half:], work))
    for folder in options.sets:
        show(folder.name, *trial(folder / "train", sorted(folder.resolve().glob("test/*/*")), work))
    draws = [
        trial(write_source(made, chance.sample(photos[:half], FEW), None), photos[half:], work) for _ in range(DRAWS)
    ]
held = sum(result["interval"][0] <= true <= result["interval"][1] for result, true in draws)
reported, true = mean(result["accuracy"] for result, _ in draws), mean(true for _, true in draws)
print(f"\n{DRAWS} draws of {FEW}: {reported:.1%} reported, {true:.1%} on new photos. The interval held it in {held}.")
