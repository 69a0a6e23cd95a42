"""Commands for runs and versions."""

import json
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ...components.core.runtime.progress import count
from .options import AsJson, By, ConfigFile, OnEngine, Overrides, Reason, Workdir, configured

if TYPE_CHECKING:
    from ..config import Config


def runs(
    workdir: Workdir = None, config: ConfigFile = None, overrides: Overrides = None, as_json: AsJson = False
) -> None:
    """List the runs."""
    from ..runs import queries
    from . import display

    display.table(queries.list_runs(configured(config, overrides, workdir=workdir)), as_json, "There are no runs yet.")


def versions(
    workdir: Workdir = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
    on_engine: OnEngine = False,
    as_json: AsJson = False,
) -> None:
    """List the versions, and who published each."""
    from ..runs import queries
    from . import display

    settings = configured(config, overrides, workdir=workdir)
    rows = _from_engine(settings, "versions") if on_engine else None
    display.table(queries.list_versions(settings) if rows is None else rows, as_json, "Nothing is published yet.")


def rollback(
    version: Annotated[int | None, Argument(help="Default: the model before the served one.")] = None,
    reason: Reason = "",
    by: By = "",
    workdir: Workdir = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
    on_engine: OnEngine = False,
    as_json: AsJson = False,
) -> None:
    """Serve an earlier version again."""
    from ..runs import queries
    from ..wiring import publishing

    settings = configured(config, overrides, workdir=workdir)
    words = [f"--reason={reason}", f"--by={by}", *([] if version is None else ["--", str(version)])]
    row = _from_engine(settings, "rollback", *words) if on_engine else None
    row = row or queries.version_row(publishing.rollback(settings, version, reason, by), "served")
    print(
        json.dumps(row) if as_json else f"The model of run {row['run']} is served again, as version {row['version']}."
    )


def promote(
    run_id: Annotated[str, Argument(metavar="RUN", help="A run, as `photomill runs` or Airflow names it.")],
    reason: Reason = "",
    by: By = "",
    workdir: Workdir = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
    on_engine: OnEngine = False,
    as_json: AsJson = False,
) -> None:
    """Serve a run's model although the gate held it back."""
    from ..runs import queries
    from ..wiring import publishing

    settings = configured(config, overrides, workdir=workdir)
    row = _from_engine(settings, "promote", f"--reason={reason}", f"--by={by}", "--", run_id) if on_engine else None
    if not row:
        forced = publishing.promote(settings, queries.find_run(settings, run_id), reason, by)
        row = queries.version_row(forced, "served")
    print(json.dumps(row) if as_json else f"The model of run {row['run']} is served, as version {row['version']}.")


def _from_engine(config: "Config", *words: str) -> Any:
    from ..launchers.engines import run_beside_publish

    return run_beside_publish(config, *words)


def clean(
    keep_runs: Annotated[int, Option(min=1, help="How many of the newest runs to keep.")] = 30,
    keep_versions: Annotated[int, Option(min=1, help="How many of the newest versions to keep.")] = 5,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
    workdir: Workdir = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Free the storage that only old runs and versions use."""
    from ..runs import cleaning, queries

    settings = configured(config, overrides, workdir=workdir)
    queries.check_workdir(settings)
    freed = cleaning.clean(settings, keep_runs, keep_versions, dry_run)
    verb = "Would remove" if dry_run else "Removed"
    print(f"{verb} {count(freed.runs, 'run')} and {count(freed.versions, 'version')}: {freed.size / 1e6:,.1f} MB.")
