"""The table with one row per source photo, and what became of it."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..store import formats, storage


class Photo(NamedTuple):
    source: str
    label: str
    split: str
    status: str
    reason: str
    id: str
    group: str
    day: str
    pack: str
    offset: int
    size: int

    def original(self) -> bytes:
        return storage.read(self.pack, self.offset, self.size) if self.pack else storage.read(self.source)


MISSING = "the file is missing"
COLUMNS = ("source", "label", "split", "status", "reason")
FORMULA_STARTS = frozenset("=+-@\t\r")


def write_index(folder: str, photos: Sequence[Photo]) -> None:
    formats.write_table(f"{folder}/index.parquet", Photo, photos)
    rows = ((photo.source, photo.label, photo.split, photo.status, photo.reason) for photo in photos)
    storage.write(f"{folder}/index.csv", to_csv([COLUMNS, *rows]).encode())


def read_index(folder: str) -> list[Photo]:
    return formats.read_table(f"{folder}/index.parquet", Photo)


def has_vanished_files(folder: str) -> bool:
    """Whether any file was listed and then could not be found. A broken link is listed without a size."""
    reasons, sizes = formats.read_columns(f"{folder}/index.parquet", ["reason", "size"])
    return any(reason == MISSING and size for reason, size in zip(reasons, sizes, strict=True))


def status_counts(photos: Iterable[Photo]) -> dict[str, int]:
    return {"accepted": 0, "rejected": 0} | Counter(photo.status for photo in photos)


def to_csv(rows: Iterable[Sequence[str]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([_inert(cell) if cell[:1] in FORMULA_STARTS else cell for cell in row] for row in rows)
    return text.getvalue()


def _inert(cell: str) -> str:
    """A spreadsheet would run a cell such as `=1+1` as a formula. Plain numbers are safe."""
    return cell if cell[1:].replace(".", "", 1).isdecimal() else f"'{cell}"
