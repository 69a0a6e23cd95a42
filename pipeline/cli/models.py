"""Commands that use an exported model."""

from typing import Annotated

from typer import Argument, Option

from ...components.core.runtime.errors import InputError
from .options import AsJson, ConfigFile, Model, Workdir, configured


def predict(
    photos: Annotated[list[str], Argument(help="Files or folders.")],
    model: Model = None,
    csv: Annotated[str | None, Option(metavar="FILE", help="Write a CSV file, or - for standard output.")] = None,
    workdir: Workdir = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Label photos with an exported model."""
    from ...components.predict import predict
    from ..runs import queries
    from . import display

    if csv:
        _check_output(csv)
    rows = predict(queries.find_model(model, configured(config, None, workdir=workdir)), photos)
    display.predictions(rows, csv, as_json)
    if all(row.error for row in rows):
        raise InputError(f"No photo could be read. {rows[0].source}: {rows[0].error}.")


def _check_output(csv: str) -> None:
    """A mistyped `--csv` must not replace a photo or a manifest."""
    from ...components.core.store import storage

    location = storage.absolute(csv)
    if csv != "-" and storage.exists(location):
        file = storage.stat(location)
        if file is None or (file.size and not storage.read(location, 0, 64).startswith(b"source,label,probability")):
            raise InputError(f"{location} exists and does not hold predictions. Choose another name for --csv.")
