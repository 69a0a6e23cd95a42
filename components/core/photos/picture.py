"""What a model sees of a photo. `pixels.py` (training) and `graph.py` (serving) both follow this."""

from typing import Any, Literal

from ..settings import Settings

MAX_BYTES = 256 * 2**20
MAX_PIXELS = 250_000_000
# Resizing takes memory in proportion to the long side, however short the other is.
MAX_SIDE = 100_000
# A served model has to decode within 2 GB, so it takes less: in a file, in a photo that it holds whole, and in one
# that it has reduced.
SERVED_BYTES, SERVED_PIXELS, SERVED_RESIZED_PIXELS = 80 * 2**20, 52_000_000, 12_000_000
# Larger photos are reduced before they are stored or resized.
OVERSIZED_PIXELS = 2_500_000
# JPEGs can be decoded at these fractions of their size for much less work.
JPEG_REDUCTIONS = (1, 2, 4, 8)
LEAST_DECODED_SIDE = 320
# Per format: the marker before the EXIF data, the bytes between the two, and how far into the file to look.
EXIF_IN_JPEG = (b"Exif\0\0", 0, 2**17)
EXIF_IN_PNG = (b"eXIf", 0, MAX_BYTES)
EXIF_IN_WEBP = (b"EXIF", 4, MAX_BYTES)
EXIF_BYTES = 2**16
ORIENTATION_TAG = 0x0112
Standardization = Literal["backbone", "dataset", "per_image", "symmetric"]
# Each channel's mean and deviation. Those of `dataset` come from the analysis.
FIXED_STATISTICS = {
    "backbone": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "symmetric": ((0.5,) * 3, (0.5,) * 3),
    "per_image": (None, None),
}


class Geometry(Settings):
    size: int
    """Side of the model's input."""
    canvas: int
    """Side of the square that the photo is resized to. The model sees its centre."""
    resize: Literal["stretch", "crop", "pad"]

    def __hash__(self) -> int:
        return hash((self.size, self.canvas, self.resize))

    @property
    def decoded_side(self) -> int:
        """A large photo is reduced while it is decoded, as long as its short side stays at least this long."""
        return max(LEAST_DECODED_SIDE, self.canvas)


class Picture(Settings):
    geometry: Geometry
    mean: tuple[float, float, float] | None
    """Per channel, as a share of white. None standardises each photo by its own mean and deviation."""
    std: tuple[float, float, float] | None

    @classmethod
    def of(cls, geometry: Geometry, standardization: Standardization, mean: Any = None, std: Any = None) -> "Picture":
        mean, std = FIXED_STATISTICS.get(standardization, (mean, std))
        return cls(geometry=geometry, mean=mean, std=std)


def size_problem(size: int) -> str:
    return f"the file has {size / 2**20:,.0f} MiB; the limit is {MAX_BYTES // 2**20} MiB" if size > MAX_BYTES else ""


def reduction(height: int, width: int, least_side: int) -> int:
    return max(factor for factor in JPEG_REDUCTIONS if factor == 1 or min(height, width) >= factor * least_side)
