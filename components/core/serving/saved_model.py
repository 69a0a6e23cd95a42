"""An exported SavedModel, loaded as a model server would load it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..runtime import frameworks
from ..runtime.errors import InputError
from ..store import formats, inventory, storage

if TYPE_CHECKING:
    import numpy as np

    from ..photos.picture import Geometry

GRAPH, TRAINED_FOLDER = "saved_model.pb", "assets.extra/photomill"


class UnservablePhoto(Exception):
    pass


class ServedModel:
    def __init__(self, location: str) -> None:
        tf = frameworks.tensorflow()
        with storage.local_folder(location) as folder, formats.parsing(f"{location}/{GRAPH}", "a SavedModel"):
            self._model = tf.saved_model.load(folder)

    def probabilities(self, files: Sequence[bytes]) -> "np.ndarray":
        tf = frameworks.tensorflow()
        try:
            return self._model.signatures["serving_default"](image_bytes=tf.constant(files))["probabilities"].numpy()
        except tf.errors.InvalidArgumentError as error:
            raise UnservablePhoto(error.message) from None

    def probabilities_of_any(self, files: Sequence[bytes], geometry: "Geometry") -> "np.ndarray":
        """For sound photos. One that the model refuses is put on its canvas here first."""
        import numpy as np

        from ..photos.pixels import as_bmp, on_canvas

        try:
            return self.probabilities(files)
        except UnservablePhoto:
            if len(files) == 1:
                return self.probabilities([as_bmp(on_canvas(files[0], geometry))])
            return np.concatenate([self.probabilities_of_any([file], geometry) for file in files])


def description(saved_model: str) -> dict:
    """The classes and the encoder of an exported model."""
    try:
        return formats.read_document(f"{saved_model}/{TRAINED_FOLDER}/model.json")
    except FileNotFoundError:
        raise InputError(f"{saved_model} is not a model that Photomill exported.") from None


def opened_files(files: dict[str, storage.File]) -> inventory.Inventory:
    """Notes files that have no checksums, as release 0.2.0 left them, once they have been seen to load."""
    for file in files.values():
        if storage.name(file.location) == GRAPH:
            ServedModel(storage.parent(file.location))
    return {path: inventory.verified(file, None) for path, file in files.items()}
