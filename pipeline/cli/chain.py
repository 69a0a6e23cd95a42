"""Commands that run the chain, or the model that it made."""

import json
import os
import re
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from ...components.core.runtime.errors import InputError
from .options import AsJson, ConfigFile, Day, FailIfHeld, Images, Model, Overrides, RunId, Until, Workdir, configured

if TYPE_CHECKING:
    from ...components.core.data.reports import RunResult
    from ..config import Config

HELD_STATUS = 3


def run(
    images: Images = None,
    workdir: Workdir = None,
    config: ConfigFile = None,
    day: Day = None,
    overrides: Overrides = None,
    until: Until = "publish",
    run_id: RunId = None,
    fail_if_held: FailIfHeld = False,
    as_json: AsJson = False,
) -> None:
    """Turn labelled photos into a checked, published SavedModel."""
    settings = configured(config, overrides, images=images, workdir=workdir)
    result = _run(settings, day, until, run_id, as_json, resume=False)
    if fail_if_held:
        _exit_if_held(result)


def demo(
    workdir: Annotated[str, Option(metavar="DIR", help="Where results are kept.")] = "photomill-demo",
    day: Day = None,
    overrides: Overrides = None,
    until: Until = "publish",
    as_json: AsJson = False,
) -> None:
    """Run the whole chain on built-in handwritten digits."""
    from ..demo import DEMO_DEFAULTS

    _run(configured(None, overrides, workdir=workdir, defaults=DEMO_DEFAULTS), day, until, None, as_json, resume=False)


def publish(
    images: Images = None,
    workdir: Workdir = None,
    config: ConfigFile = None,
    day: Day = None,
    overrides: Overrides = None,
    run_id: RunId = None,
    fail_if_held: FailIfHeld = False,
    as_json: AsJson = False,
) -> None:
    settings = configured(config, overrides, images=images, workdir=workdir)
    result = _run(settings, day, "publish", run_id, as_json, resume=True)
    if fail_if_held:
        _exit_if_held(result)


def step_command(name: str) -> Callable[..., None]:
    def step(
        images: Images = None,
        workdir: Workdir = None,
        config: ConfigFile = None,
        day: Day = None,
        overrides: Overrides = None,
        run_id: RunId = None,
        as_json: AsJson = False,
    ) -> None:
        settings = configured(config, overrides, images=images, workdir=workdir)
        _run(settings, day, name, run_id, as_json, resume=name != "convert")

    return publish if name == "publish" else step


def airflow(
    images: Images = None,
    workdir: Workdir = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
    port: Annotated[int, Option(min=1, max=65535, help="The port of the web UI.")] = 8080,
    home: Annotated[str, Option(metavar="DIR", help="Where Airflow keeps its state.")] = "photomill-airflow",
) -> None:
    """Start a local Airflow with the DAG loaded, on the demo data if no source is given."""
    from ..airflow.local import serve
    from ..demo import DEMO_DEFAULTS

    settings = configured(config, overrides, images=images, workdir=workdir)
    if not settings.images:
        demo_defaults = DEMO_DEFAULTS | {"workdir": "photomill-demo"}
        settings = configured(config, overrides, workdir=workdir, defaults=demo_defaults)
    serve(settings, home, port)


def _run(config: "Config", day: str | None, until: str, run_id: str | None, as_json: bool, resume: bool) -> "RunResult":
    from ...components.core.runtime.cluster import CONTAINED
    from .. import runner
    from . import display

    try:
        parsed = datetime.strptime(re.sub("[/.]", "-", day), "%Y-%m-%d").date() if day else None
    except ValueError:
        raise InputError(f"--date takes a date as YYYY-MM-DD, not {day!r}.") from None
    if result := runner.run(config, parsed, until, run_id, resume):
        if CONTAINED not in os.environ:
            display.summary(result, to_stderr=as_json)
        if as_json:
            print(json.dumps(result))
    return result


def _exit_if_held(result: "RunResult") -> None:
    from ..runs.queries import is_held

    if is_held(result):
        raise Exit(HELD_STATUS)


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
