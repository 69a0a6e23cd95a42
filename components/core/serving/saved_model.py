"""An exported SavedModel, loaded as a model server would load it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..models.encoder import Description
from ..photos.picture import Geometry
from ..runtime import frameworks
from ..runtime.errors import InputError
from ..store import formats, inventory, locations, storage

if TYPE_CHECKING:
    import numpy as np

GRAPH, TRAINED_FOLDER = "saved_model.pb", "assets.extra/photomill"


class LoadedModel:
    def __init__(self, location: str) -> None:
        tf = frameworks.tensorflow()
        with storage.local_copy(location) as folder, formats.parsing(f"{location}/{GRAPH}", "a SavedModel"):
            self._model = tf.saved_model.load(folder)

    def probabilities(self, files: Sequence[bytes], geometry: Geometry) -> "np.ndarray":
        """The photos must be sound. One that is past the model's limits is put on its canvas here first."""
        import numpy as np

        from ..photos.pixels import encoded, on_canvas

        try:
            return self._serve(files)
        except frameworks.tensorflow().errors.InvalidArgumentError:
            if len(files) == 1:
                return self._serve([encoded(on_canvas(files[0], geometry), "BMP")])
            return np.concatenate([self.probabilities([file], geometry) for file in files])

    def _serve(self, files: Sequence[bytes]) -> "np.ndarray":
        answer = self._model.signatures["serving_default"](image_bytes=frameworks.tensorflow().constant(files))
        return answer["probabilities"].numpy()


def description(saved_model: str) -> Description:
    try:
        return Description.load(f"{saved_model}/{TRAINED_FOLDER}")
    except FileNotFoundError:
        raise InputError(f"{saved_model} is not a model that Photomill exported.") from None


def opened_files(files: dict[str, storage.File]) -> inventory.Inventory:
    """Notes files that have no checksums, as release 0.2.0 left them, once they have been seen to load."""
    for file in files.values():
        if locations.name(file.location) == GRAPH:
            LoadedModel(locations.parent(file.location))
    return {path: inventory.verified(file, None) for path, file in files.items()}
