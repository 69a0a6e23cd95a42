"""Labels photos with an exported model."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ..core.data.photo_index import MISSING
from ..core.models.inference import forward_of, runs_on_openvino
from ..core.models.trained import TrainedModel
from ..core.models.weights import has_weights
from ..core.photos.decode import BadPhoto, NotAPhoto, decode, is_oversized, passes_through
from ..core.photos.picture import Geometry, size_problem
from ..core.photos.pixels import as_bmp, fitted, on_canvas
from ..core.runtime.errors import InputError
from ..core.runtime.parallel import REQUESTS, cores, map_ahead
from ..core.runtime.progress import bar
from ..core.serving.saved_model import TRAINED_FOLDER, ServedModel, description
from ..core.sources import files_below
from ..core.sources.entry import looks_like_photo
from ..core.store import storage

SAVED_MODEL_BATCH = 8
# GIF and WebP are decoded here: the models of releases up to 0.2.0 would unpack every frame of an animation.
SERVED_FORMATS = ("JPEG", "PNG", "BMP")


class Prediction(NamedTuple):
    source: str
    label: str = ""
    probability: float | None = None
    error: str = ""


class _Scorer(NamedTuple):
    prepare: Callable[[bytes], Any]
    probabilities: Callable[[list[Any]], np.ndarray]
    batch_size: int


def predict(saved_model: str, sources: Sequence[str]) -> list[Prediction]:
    """One row per photo in `sources`, which are files or folders. A broken photo gets its reason."""
    classes = description(saved_model)["classes"]
    files = [file for source in sources for file in _files(storage.absolute(source))]
    scorer, rows = _scorer(saved_model), []

    def load(file: tuple[storage.File, bool]) -> bytes | np.ndarray | Prediction | None:
        (location, size, _), was_named = file
        try:
            if problem := size_problem(size):
                raise NotAPhoto(problem)
            return scorer.prepare(storage.read(location))
        except FileNotFoundError:
            return Prediction(location, error=MISSING)
        except BadPhoto as error:
            is_other_file = isinstance(error, NotAPhoto) and not (was_named or looks_like_photo(location))
            return None if is_other_file else Prediction(location, error=str(error))

    threads = cores() if all(storage.is_local(file.location) for file, _ in files) else REQUESTS
    loaded = zip(files, map_ahead(load, files, threads, max(threads, 2 * scorer.batch_size)), strict=True)
    with bar("Labelling photos", len(files)) as show:
        while batch := list(islice(loaded, scorer.batch_size)):
            images = [result for _, result in batch if isinstance(result, bytes | np.ndarray)]
            scores = iter(scorer.probabilities(images) if images else ())
            for (file, _), result in batch:
                if isinstance(result, bytes | np.ndarray):
                    row = next(scores)
                    rows.append(Prediction(file.location, classes[row.argmax()], float(row.max())))
                elif result:
                    rows.append(result)
            show(len(rows))
    if not rows:
        raise InputError(f"There are no photos in {', '.join(sources)}.")
    return rows


def _scorer(saved_model: str) -> _Scorer:
    """The trained model gives what its SavedModel does, and sooner, but needs the weights and code that made it."""
    model = TrainedModel.load(f"{saved_model}/{TRAINED_FOLDER}")
    encoder, geometry = model.encoder, model.encoder.picture.geometry
    has_own_weights = has_weights(encoder.backbone, encoder.weights, encoder.weights_identity)
    if not (encoder.is_current and has_own_weights and runs_on_openvino(encoder)):
        probabilities = partial(ServedModel(saved_model).probabilities_of_any, geometry=geometry)
        return _Scorer(partial(_servable, geometry=geometry), probabilities, SAVED_MODEL_BATCH)
    forward = forward_of(encoder, exact=True)
    return _Scorer(
        partial(on_canvas, geometry=geometry),
        lambda photos: np.exp(model.log_probabilities(forward.features(np.stack(photos)))),
        forward.batch_size,
    )


def _files(source: str) -> Iterator[tuple[storage.File, bool]]:
    try:
        file = storage.stat(source)
    except FileNotFoundError:
        raise InputError(f"{source} does not exist.") from None
    yield from [(file, True)] if file else ((file, False) for file in files_below(source).values())


def _servable(data: bytes, geometry: Geometry) -> bytes:
    """The file itself, once it is known to be sound. A large or unusual one is put on its canvas here."""
    if passes_through(data):
        return data
    decoded = decode(data, geometry.decoded_side)
    is_for_model = decoded.format in SERVED_FORMATS and not is_oversized(decoded.height, decoded.width)
    return data if is_for_model else as_bmp(fitted(decoded.pixels, geometry))
