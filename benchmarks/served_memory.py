"""Prints a SavedModel's peak memory on the largest files that it accepts, on Linux: `served_memory.py FOLDER`."""

import io
import re
import sys
from pathlib import Path

import tensorflow as tf
from PIL import Image

from photomill.components.core.photos.picture import SERVED_BYTES

# The mode, the size and how it is saved.
FILES = {
    "A small JPEG": ("RGB", (320, 240), {"format": "JPEG"}),
    "Baseline JPEG": ("RGB", (15_800, 15_800), {"format": "JPEG"}),
    "Progressive CMYK JPEG": ("CMYK", (7200, 7200), {"format": "JPEG", "progressive": True}),
    "Transparent PNG": ("RGBA", (7200, 7200), {"format": "PNG", "compress_level": 1}),
    "Transparent PNG strip": ("RGBA", (18_700, 639), {"format": "PNG", "compress_level": 1}),
    "Lossless WebP": ("RGBA", (5090, 5090), {"format": "WEBP", "lossless": True, "method": 0, "quality": 0}),
    "Animated WebP": ("RGB", (5090, 5090), {"format": "WEBP", "method": 0, "save_all": True}),
    "Animated GIF": ("P", (7200, 7200), {"format": "GIF", "save_all": True}),
    "BMP with a palette": ("P", (7200, 7200), {"format": "BMP"}),
}


def file_of(mode: str, size: tuple[int, int], options: dict) -> bytes:
    grey, buffer = Image.linear_gradient("L").resize(size), io.BytesIO()
    image = grey.convert(mode)
    if mode == "RGBA":
        image.putalpha(grey)
    image.save(buffer, **options, append_images=[image.rotate(180)] if "save_all" in options else [])
    return buffer.getvalue()


def peak_gigabytes(files: list[bytes]) -> float:
    Path("/proc/self/clear_refs").write_text("5")
    serve(image_bytes=tf.constant(files))
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9


model = tf.saved_model.load(sys.argv[1])
serve = model.signatures["serving_default"]
print("| File | Pixels | Three of them | One, padded to the size limit |\n|---|---|---|---|")
for name, (mode, size, options) in FILES.items():
    data = file_of(mode, size, options)
    padded = "" if "BMP" in name else f"{peak_gigabytes([data.ljust(SERVED_BYTES, bytes(1))]):.2f} GB"
    print(f"| {name} | {size[0]:,} x {size[1]:,} | {peak_gigabytes([data] * 3):.2f} GB | {padded} |", flush=True)
