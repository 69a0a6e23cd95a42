"""Gives an exported model's answers, by the quickest way that this machine has."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from itertools import batched
from typing import Any, NamedTuple

import numpy as np

from ..data.canvases import undecodable
from ..data.dataset import Dataset, Example
from ..models.inference import forward_of, runs_on_openvino
from ..models.trained import TrainedModel
from ..models.weights import has_weights
from ..photos.decode import BadPhoto, decode, is_oversized, passes_through
from ..photos.picture import Geometry
from ..photos.pixels import encoded, fitted, on_canvas
from ..runtime.parallel import cores, map_ahead
from .saved_model import TRAINED_FOLDER, LoadedModel, description

SAVED_MODEL_BATCH = 8
# GIF and WebP are decoded here: the models of releases up to 0.2.0 would unpack every frame of an animation.
SERVED_FORMATS = ("JPEG", "PNG", "BMP")


class _Scorer(NamedTuple):
    prepare: Callable[[bytes], Any]
    probabilities: Callable[[list[Any]], np.ndarray]
    batch_size: int


class Predictor:
    def __init__(self, saved_model: str) -> None:
        self.location, self.classes = saved_model, description(saved_model).classes
        self.trained = TrainedModel.load(f"{saved_model}/{TRAINED_FOLDER}")

    def probabilities(
        self, photos: Iterable[Any], read: Callable[[Any], bytes] = bytes, threads: int = 0
    ) -> Iterator[np.ndarray | BadPhoto]:
        """For each photo, a probability per class or why it has none. Photos are files' bytes, or `read` gives them."""
        scorer, threads = self._scorer, threads or cores()

        def prepare(photo: Any) -> Any:
            try:
                return scorer.prepare(read(photo))
            except BadPhoto as error:
                return error

        prepared = map_ahead(prepare, photos, threads, max(threads, 2 * scorer.batch_size))
        for batch in batched(prepared, scorer.batch_size, strict=False):
            sound = [photo for photo in batch if not isinstance(photo, BadPhoto)]
            rows = iter(scorer.probabilities(sound) if sound else ())
            yield from (photo if isinstance(photo, BadPhoto) else next(rows) for photo in batch)

    def probabilities_of_records(self, examples: list[Example], dataset: Dataset) -> np.ndarray:
        rows = []
        for example, row in zip(examples, self.probabilities(examples, dataset.image, 16), strict=True):
            if isinstance(row, BadPhoto):
                raise undecodable(dataset.store, example, row)
            rows.append(row)
        return np.stack(rows)

    @cached_property
    def _scorer(self) -> _Scorer:
        """The trained model gives what its SavedModel does, and sooner, but needs the weights and code that made it."""
        model, encoder, geometry = self.trained, self.trained.encoder, self.trained.encoder.picture.geometry
        has_own_weights = all(has_weights(view.backbone, view.weights, view.weights_identity) for view in encoder.views)
        if not (encoder.is_current and has_own_weights and runs_on_openvino(encoder)):
            probabilities = partial(LoadedModel(self.location).probabilities, geometry=geometry)
            return _Scorer(partial(_servable, geometry=geometry), probabilities, SAVED_MODEL_BATCH)
        forward = forward_of(encoder, exact=True)
        return _Scorer(
            partial(on_canvas, geometry=geometry),
            lambda photos: np.exp(model.log_probabilities(forward.features(np.stack(photos)))),
            forward.batch_size,
        )


def _servable(data: bytes, geometry: Geometry) -> bytes:
    """The file itself, once it is known to be sound. A large or unusual one is put on its canvas here."""
    if passes_through(data):
        return data
    decoded = decode(data, geometry.decoded_side)
    is_for_model = decoded.format in SERVED_FORMATS and not is_oversized(decoded.height, decoded.width)
    return data if is_for_model else encoded(fitted(decoded.pixels, geometry), "BMP")
