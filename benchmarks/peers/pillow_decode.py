"""Decodes every JPEG below a folder with Pillow, on all cores, and does nothing else."""

import sys
from multiprocessing import Pool
from pathlib import Path

from PIL import Image


def decode(file: Path) -> None:
    Image.open(file).load()


if __name__ == "__main__":
    with Pool() as pool:
        pool.map(decode, list(Path(sys.argv[1]).glob("*/*.jpg")), 64)
