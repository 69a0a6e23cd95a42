"""The `photomill` command. It imports the work only once the arguments have parsed, so `--help` is instant."""

import json
import logging
import os
import re
import sys
import traceback
from datetime import datetime
from typing import Annotated, Any

import typer

from ...components.core.runtime.errors import InputError, PhotomillError
from ...components.core.runtime.progress import StandardError, count, log
from ..launchers.outcome import ERROR_PREFIX
from ..launchers.processes import exit_on_sigterm, follow_parent
from ..step_names import PURPOSES

app = typer.Typer(
    help="Labelled photos in, a checked and servable classifier out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Images = Annotated[str | None, typer.Option(metavar="SOURCE", help="Folder, manifest or archive. {date} marks days.")]
Workdir = Annotated[
    str | None, typer.Option(metavar="DIR", help="Where results are kept.", show_default="photomill-work")
]
ConfigFile = Annotated[str | None, typer.Option("--config", metavar="FILE", help="A YAML file of settings.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
]
Day = Annotated[str | None, typer.Option("--date", metavar="YYYY-MM-DD", help="Use the photos up to this day.")]
Until = Annotated[str, typer.Option(metavar="STEP", help="Stop after this step.")]
RunId = Annotated[
    str | None, typer.Option(metavar="NAME", help="Name the run. One that exists keeps its photos and settings.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Reason = Annotated[str, typer.Option(help="Why. It is recorded with the version.")]
STEPS_PANEL, MANAGE_PANEL = "One step (earlier ones run first if they are missing)", "Runs and versions"


def _config(file: str | None, overrides: list[str] | None, **more: Any) -> Any:
    from ..config import load_config

    return load_config(file, overrides or (), **more)


def _run(config: Any, day: str | None, until: str, run_id: str | None, as_json: bool, resume: bool = False) -> None:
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


@app.command()
def run(
    images: Images = None,
    workdir: Workdir = None,
    config: ConfigFile = None,
    day: Day = None,
    overrides: Overrides = None,
    until: Until = "publish",
    run_id: RunId = None,
    as_json: AsJson = False,
) -> None:
    """Turn labelled photos into a checked, published SavedModel."""
    _run(_config(config, overrides, images=images, workdir=workdir), day, until, run_id, as_json)


@app.command()
def demo(
    workdir: Annotated[str, typer.Option(metavar="DIR", help="Where results are kept.")] = "photomill-demo",
    day: Day = None,
    overrides: Overrides = None,
    until: Until = "publish",
    as_json: AsJson = False,
) -> None:
    """Run the whole chain on built-in handwritten digits."""
    from ..demo import DEMO_DEFAULTS

    _run(_config(None, overrides, workdir=workdir, defaults=DEMO_DEFAULTS), day, until, None, as_json)


def _add_step_command(name: str) -> None:
    @app.command(name, help=PURPOSES[name], rich_help_panel=STEPS_PANEL)
    def step(
        images: Images = None,
        workdir: Workdir = None,
        config: ConfigFile = None,
        day: Day = None,
        overrides: Overrides = None,
        run_id: RunId = None,
        as_json: AsJson = False,
    ) -> None:
        _run(_config(config, overrides, images=images, workdir=workdir), day, name, run_id, as_json, name != "convert")


for _name in PURPOSES:
    _add_step_command(_name)


@app.command()
def predict(
    photos: Annotated[list[str], typer.Argument(help="Files or folders.")],
    model: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="A SavedModel or a serving directory.", show_default="the served model"),
    ] = None,
    csv: Annotated[str | None, typer.Option(metavar="FILE", help="Write a CSV file, or - for standard output.")] = None,
    workdir: Workdir = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Label photos with an exported model."""
    from ...components.predict import predict
    from ..runs import queries
    from . import display

    if csv:
        queries.check_output(csv)
    rows = predict(queries.find_model(model, _config(config, None, workdir=workdir)), photos)
    display.predictions(rows, csv, as_json)
    if all(row.error for row in rows):
        raise InputError(f"No photo could be read. {rows[0].source}: {rows[0].error}.")


@app.command()
def airflow(
    images: Images = None,
    workdir: Workdir = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port of the web UI.")] = 8080,
    home: Annotated[str, typer.Option(metavar="DIR", help="Where Airflow keeps its state.")] = "photomill-airflow",
) -> None:
    """Start a local Airflow with the DAG loaded, on the demo data if no source is given."""
    from ..airflow.local import serve
    from ..demo import DEMO_DEFAULTS

    settings = _config(config, overrides, images=images, workdir=workdir)
    if not settings.images:
        settings = _config(config, overrides, workdir=workdir, defaults=DEMO_DEFAULTS | {"workdir": "photomill-demo"})
    serve(settings, home, port)


@app.command(rich_help_panel=MANAGE_PANEL)
def runs(
    workdir: Workdir = None, config: ConfigFile = None, overrides: Overrides = None, as_json: AsJson = False
) -> None:
    """List the runs."""
    from ..runs import queries
    from . import display

    display.table(queries.list_runs(_config(config, overrides, workdir=workdir)), as_json, "There are no runs yet.")


@app.command(rich_help_panel=MANAGE_PANEL)
def versions(
    workdir: Workdir = None, config: ConfigFile = None, overrides: Overrides = None, as_json: AsJson = False
) -> None:
    """List the versions, and who published each."""
    from ..runs import queries
    from . import display

    display.table(
        queries.list_versions(_config(config, overrides, workdir=workdir)), as_json, "Nothing is published yet."
    )


@app.command(rich_help_panel=MANAGE_PANEL)
def rollback(
    version: Annotated[int | None, typer.Argument(help="Default: the model before the served one.")] = None,
    reason: Reason = "",
    workdir: Workdir = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Serve an earlier version again."""
    from ..runs import queries

    restored = queries.rollback(_config(config, overrides, workdir=workdir), version, reason)
    print(f"The model of run {restored.run} is served again, as version {restored.number}.")


@app.command(rich_help_panel=MANAGE_PANEL)
def promote(
    run_id: Annotated[str, typer.Argument(metavar="RUN", help="A run, as `photomill runs` names it.")],
    reason: Reason = "",
    workdir: Workdir = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Serve a run's model although the gate held it back."""
    from ..runs import queries

    forced = queries.promote(_config(config, overrides, workdir=workdir), run_id, reason)
    print(f"The model of run {forced.run} is served, as version {forced.number}.")


@app.command(rich_help_panel=MANAGE_PANEL)
def clean(
    keep_runs: Annotated[int, typer.Option(min=1, help="How many of the newest runs to keep.")] = 30,
    keep_versions: Annotated[int, typer.Option(min=1, help="How many of the newest versions to keep.")] = 5,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    workdir: Workdir = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Free the storage that only old runs and versions use."""
    from ..runs import cleaning, queries

    settings = _config(config, overrides, workdir=workdir)
    queries.check_workdir(settings)
    freed = cleaning.clean(settings, keep_runs, keep_versions, dry_run)
    verb = "Would remove" if dry_run else "Removed"
    print(f"{verb} {count(freed.runs, 'run')} and {count(freed.versions, 'version')}: {freed.size / 1e6:,.1f} MB.")


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # pyright: ignore[reportAttributeAccessIssue]
    follow_parent()
    exit_on_sigterm()
    log.addHandler(StandardError())
    log.setLevel(logging.INFO)
    log.propagate = False
    code: Any = 0
    try:
        app(prog_name="photomill")
    except SystemExit as stop:
        code = stop.code or 0
    except (PhotomillError, OSError) as error:
        print(f"{ERROR_PREFIX}{' '.join(str(error).splitlines())}", file=sys.stderr)
        code = error.exit_code if isinstance(error, PhotomillError) else 1
    except Exception:
        traceback.print_exc()
        code = 1
    sys.stdout.flush()
    sys.stderr.flush()
    # TensorFlow takes a second to tear down, and its servers and coordinators never do.
    os._exit(code)
