"""What cross-validation said of each photo that a model was fitted on. Training leaves it for the evaluation."""

from typing import NamedTuple

import numpy as np

from ..store import formats, storage
from .encoder import Encoder
from .radial import Sketcher

FILE = "folds.npz"


class Folds(NamedTuple):
    encoder: Encoder
    classes: list[str]
    ids: list[str]
    outcomes: np.ndarray
    """An `OUTCOME` per photo, from a kernel head that saw neither it nor its relatives."""
    sketcher: Sketcher
    sketches: np.ndarray
    is_of_the_model: bool = True
    """False if the model has another head than the one that was cross-validated."""

    def save(self, trained: str) -> None:
        stored = {"encoder": self.encoder.model_dump_json(), "ids": formats.pack_ids(self.ids)}
        arrays = self._asdict() | stored | self.sketcher._asdict()
        del arrays["sketcher"]
        formats.write_arrays(f"{trained}/{FILE}", arrays)

    @classmethod
    def load(cls, trained: str) -> "Folds | None":
        """None for a training of releases up to 0.2.0."""
        if not storage.exists(f"{trained}/{FILE}"):
            return None
        arrays = formats.read_arrays(f"{trained}/{FILE}")
        return cls(
            encoder=Encoder.model_validate_json(str(arrays["encoder"])),
            classes=arrays["classes"].tolist(),
            ids=formats.unpack_ids(arrays["ids"]),
            outcomes=arrays["outcomes"],
            sketcher=Sketcher(arrays["projection"], arrays["offset"]),
            sketches=arrays["sketches"],
            is_of_the_model=bool(arrays["is_of_the_model"]),
        )
