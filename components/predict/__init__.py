"""Labels photos with an exported model."""

from collections.abc import Sequence
from typing import NamedTuple

from ..core.data.photo_index import MISSING
from ..core.photos.decode import BadPhoto, NotAPhoto
from ..core.photos.picture import size_problem
from ..core.runtime.errors import InputError
from ..core.runtime.parallel import REQUESTS, cores
from ..core.runtime.progress import bar
from ..core.serving.predictor import Predictor
from ..core.sources import files_below
from ..core.sources.entry import looks_like_photo
from ..core.store import locations, storage


class Prediction(NamedTuple):
    source: str
    label: str = ""
    probability: float | None = None
    error: str = ""


def predict(saved_model: str, sources: Sequence[str]) -> list[Prediction]:
    """One row per photo in `sources`, which are files or folders. A broken photo gets its reason."""
    predictor, named = Predictor(saved_model), [locations.absolute(source) for source in sources]
    files, rows = [file for source in named for file in _files(source)], []
    threads = cores() if all(locations.is_local(file.location) for file in files) else REQUESTS
    with bar("Labelling photos", len(files)) as show:
        for file, answer in zip(files, predictor.probabilities(files, _read, threads), strict=True):
            if not isinstance(answer, BadPhoto):
                rows.append(Prediction(file.location, predictor.classes[answer.argmax()], float(answer.max())))
            elif not isinstance(answer, NotAPhoto) or looks_like_photo(file.location) or file.location in named:
                rows.append(Prediction(file.location, error=str(answer)))
            show(len(rows))
    if not rows:
        raise InputError(f"There are no photos in {', '.join(sources)}.")
    return rows


def _files(source: str) -> list[storage.File]:
    try:
        file = storage.stat(source)
    except FileNotFoundError:
        raise InputError(f"{source} does not exist.") from None
    return [file] if file else list(files_below(source).values())


def _read(file: storage.File) -> bytes:
    if problem := size_problem(file.size):
        raise NotAPhoto(problem)
    try:
        return storage.read(file.location)
    except FileNotFoundError:
        raise BadPhoto(MISSING) from None
