"""How many copies the near-duplicate search misses, and how many distinct look-alikes it flags.

    python benchmarks/near_duplicates.py PHOTOS [FASHION_MNIST_IMAGES.gz]

Debian's `dataset-fashion-mnist` has the second file.
"""

import gzip
import io
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from photomill.components.convert.inspect import inspect
from photomill.components.core.data.records import Record, RecordStore
from photomill.components.core.store import storage
from photomill.components.split.near_duplicates import CopyFinder
from photomill.pipeline.demo import write_demo_photos


def records(name: str, files: Iterable[bytes], store: RecordStore) -> list[Record]:
    rows, shard = [], bytearray()
    for number, photo in enumerate(inspect(data, 320) for data in files):
        rows.append(Record(f"{name}-{number}", name, len(shard), len(photo.image), "", 0, *photo[1:]))
        shard += photo.image
    storage.write(store.shard(name), bytes(shard))
    return rows


def saved(image: Image.Image, scale: float = 1, quality: int = 90) -> bytes:
    buffer = io.BytesIO()
    image.resize((round(image.width * scale), round(image.height * scale))).save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


with tempfile.TemporaryDirectory() as scratch:
    store, files = RecordStore(scratch), sorted(Path(sys.argv[1]).glob("*/*.jpg"))
    originals = records("originals", map(Path.read_bytes, files), store)
    for scale, quality in ((1, 30), (0.75, 85), (0.5, 70), (0.3, 50), (2, 80)):
        copies = records("copies", (saved(Image.open(file), scale, quality) for file in files), store)
        found = CopyFinder(store).find(copies, originals)
        print(f"scale {scale}, quality {quality}: found {len(found):,} of {len(copies):,}")

    write_demo_photos(f"{scratch}/digits")
    sets = {"digits": map(Path.read_bytes, Path(scratch).glob("digits/*/*/*.jpg"))}
    if sys.argv[2:]:
        pixels = np.frombuffer(gzip.decompress(Path(sys.argv[2]).read_bytes())[16:], np.uint8).reshape(-1, 28, 28)
        sets["Fashion-MNIST"] = (saved(Image.fromarray(photo)) for photo in pixels)
    for name, photos in sets.items():
        distinct, start = records(f"{name}.shard", photos, store), time.perf_counter()
        flagged = CopyFinder(store).find(distinct, distinct)
        print(f"{name}: flagged {len(flagged):,} of {len(distinct):,} in {time.perf_counter() - start:.1f} s")
