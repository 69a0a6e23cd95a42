"""Built-in demo data: scikit-learn's copy of the UCI handwritten digits, as JPEGs in dated folders."""

from datetime import date, timedelta

from ..components.core.store import storage
from ..components.core.store.locks import lock
from .config import DEMO_SOURCE

FIRST_DAY, DAYS = date(2026, 1, 1), 5
# The digits have 8 x 8 pixels, so a small backbone at a small size sees all that there is.
DEMO_DEFAULTS = {"images": DEMO_SOURCE, "model.backbone": "mobilenet_v2", "image.size": 96}
CREDIT = """E. Alpaydin and C. Kaynak (1998), Optical Recognition of Handwritten Digits.
UCI Machine Learning Repository, CC BY 4.0.
Taken from scikit-learn, enlarged, and given made-up dates.
"""


def write_demo_photos(folder: str) -> str:
    """Write the photos unless they are there, and return them as a source."""
    with lock(f"{folder}/.lock"):
        if not storage.exists(f"{folder}/LICENSE.txt"):
            from PIL import Image
            from sklearn.datasets import load_digits

            from ..components.core.photos.pixels import encoded

            pixels, digits = load_digits(return_X_y=True)
            for number, (values, digit) in enumerate(zip(pixels, digits, strict=True)):
                image = Image.fromarray((255 - values.reshape(8, 8) * 255 / 16).astype("uint8"))
                jpeg = encoded(image.resize((64, 64), Image.Resampling.BICUBIC), "JPEG", quality=90)
                day = FIRST_DAY + timedelta(number * DAYS // len(digits))
                storage.write(f"{folder}/{day}/{digit}/{number:04}.jpg", jpeg)
            storage.write(f"{folder}/LICENSE.txt", CREDIT.encode())
    return f"{folder}/{{date}}"
