"""Commands for runs and versions."""

from typing import Annotated

from typer import Argument, Option

from ...components.core.runtime.progress import count
from .options import AsJson, ConfigFile, Overrides, Reason, Workdir, configured


def runs(
    workdir: Workdir = None, config: ConfigFile = None, overrides: Overrides = None, as_json: AsJson = False
) -> None:
    """List the runs."""
    from ..runs import queries
    from . import display

    display.table(queries.list_runs(configured(config, overrides, workdir=workdir)), as_json, "There are no runs yet.")


def versions(
    workdir: Workdir = None, config: ConfigFile = None, overrides: Overrides = None, as_json: AsJson = False
) -> None:
    """List the versions, and who published each."""
    from ..runs import queries
    from . import display

    settings = configured(config, overrides, workdir=workdir)
    display.table(queries.list_versions(settings), as_json, "Nothing is published yet.")


def rollback(
    version: Annotated[int | None, Argument(help="Default: the model before the served one.")] = None,
    reason: Reason = "",
    workdir: Workdir = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Serve an earlier version again."""
    from ..wiring import publishing

    restored = publishing.rollback(configured(config, overrides, workdir=workdir), version, reason)
    print(f"The model of run {restored.run} is served again, as version {restored.number}.")


def promote(
    run_id: Annotated[str, Argument(metavar="RUN", help="A run, as `photomill runs` names it.")],
    reason: Reason = "",
    workdir: Workdir = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Serve a run's model although the gate held it back."""
    from ..wiring import publishing

    forced = publishing.promote(configured(config, overrides, workdir=workdir), run_id, reason)
    print(f"The model of run {forced.run} is served, as version {forced.number}.")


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
