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
        display.check_output(csv)
    rows = predict(queries.find_model(model, configured(config, None, workdir=workdir)), photos)
    display.predictions(rows, csv, as_json)
    if all(row.error for row in rows):
        raise InputError(f"No photo could be read. {rows[0].source}: {rows[0].error}.")
