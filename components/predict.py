"""Labels photos with an exported model."""

import io
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from PIL import Image

from . import storage
from .errors import InputError
from .parallel import REQUESTS, cores, map_ahead
from .photos.decode import BadPhoto, NotAPhoto, decode, passes_through
from .photos.picture import Geometry, size_problem
from .progress import bar
from .served import ServedModel, description
from .sources import files_below
from .sources.entry import looks_like_photo

BATCH = 8


class Prediction(NamedTuple):
    source: str
    label: str = ""
    probability: float | None = None
    error: str = ""


def predict(saved_model: str, sources: Sequence[str]) -> list[Prediction]:
    """One row per photo in `sources`, which are files or folders. A broken photo gets its reason."""
    fields = description(saved_model)
    side = Geometry.model_validate(fields["encoder"]["picture"]["geometry"]).decoded_side
    files = [file for source in sources for file in _files(storage.absolute(source))]

    def load(file: tuple[storage.File, bool]) -> bytes | Prediction | None:
        (location, size, _), was_named = file
        try:
            if problem := size_problem(size):
                raise NotAPhoto(problem)
            return _servable(storage.read(location), side)
        except FileNotFoundError:
            return Prediction(location, error="the file is missing")
        except BadPhoto as error:
            is_other_file = isinstance(error, NotAPhoto) and not (was_named or looks_like_photo(location))
            return None if is_other_file else Prediction(location, error=str(error))

    model, rows = ServedModel(saved_model), []
    threads = cores() if all(storage.is_local(file.location) for file, _ in files) else REQUESTS
    loaded = zip(files, map_ahead(load, files, threads, max(threads, 2 * BATCH)), strict=True)
    with bar("Labelling photos", len(files)) as show:
        while batch := list(islice(loaded, BATCH)):
            images = [result for _, result in batch if isinstance(result, bytes)]
            scores = iter(model.probabilities(images) if images else ())
            for (file, _), result in batch:
                if isinstance(result, bytes):
                    row = next(scores)
                    rows.append(Prediction(file.location, fields["classes"][row.argmax()], float(row.max())))
                elif result:
                    rows.append(result)
            show(len(rows))
    if not rows:
        raise InputError(f"There are no photos in {', '.join(sources)}.")
    return rows


def _files(source: str) -> Iterator[tuple[storage.File, bool]]:
    try:
        file = storage.stat(source)
    except FileNotFoundError:
        raise InputError(f"{source} does not exist.") from None
    yield from [(file, True)] if file else ((file, False) for file in files_below(source).values())


def _servable(data: bytes, decoded_side: int) -> bytes:
    """The file itself if it is a plain JPEG, else its pixels as a BMP, so that HEIC and TIFF work too."""
    if passes_through(data):
        return data
    buffer = io.BytesIO()
    Image.fromarray(decode(data, decoded_side).pixels).save(buffer, "BMP")
    return buffer.getvalue()
