"""What an Airflow run stands for: which Photomill runs belong to it, and which day it is for."""

import re
from datetime import UTC, date, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from ...components.core.runtime.errors import InputError
from ...components.core.store.keys import digest
from ..runs.facts import safe_run_id

TRY_DIGITS = 6


def name_of_try(dag_id: str, run_id: str, try_id: str) -> str:
    """Each try of `convert` begins a run, since a recorded one keeps its photos and settings."""
    return f"{_stem(dag_id, run_id)}-{digest(try_id)[:TRY_DIGITS]}"


def belongs_to(name: str, dag_id: str, run_id: str) -> bool:
    """Releases up to 0.2.0 had one run for all tries."""
    is_of_a_try = re.fullmatch(rf"{re.escape(_stem(dag_id, run_id))}-[0-9a-f]{{{TRY_DIGITS}}}", name)
    return bool(is_of_a_try) or name == safe_run_id(f"{dag_id}-{run_id}")


def dag_of(name: str, run_id: str) -> str | None:
    """The DAG to whose run `run_id` the run `name` belongs, if any. A name begins with its DAG's id."""
    beginnings = (name[: dash.start()] for dash in re.finditer("-", name))
    return next((dag_id for dag_id in beginnings if belongs_to(name, dag_id, run_id)), None)


def _stem(dag_id: str, run_id: str) -> str:
    """Short enough to stay a safe name with the try's digits after it."""
    name = safe_run_id(f"{dag_id}-{run_id}")
    return name if len(name) <= 110 else f"{name[:100]}-{digest(name)[:6]}"


def day_of_run(run: Any, asked: str | None, timezone: str, source_is_dated: bool) -> date | None:
    """The last day whose photos the run may use. None means all that there are."""
    if not source_is_dated:
        if run.run_type == "backfill" or asked:
            advice = "Trigger a plain run."
            raise InputError(f"The source has no {{date}} in it, so it cannot be rewound to an earlier day. {advice}")
        return None
    zone = ZoneInfo(timezone)
    if run.run_type in ("scheduled", "backfill") and run.data_interval_end:
        # The last day that was complete when the interval closed.
        return run.data_interval_end.astimezone(zone).date() - timedelta(days=1)
    if asked:
        return date.fromisoformat(asked)
    if not run.logical_date:
        return None
    # Airflow reads a bare date, as in `airflow dags test daily 2026-03-01`, as midnight in UTC.
    in_utc = run.logical_date.astimezone(UTC)
    return (in_utc if in_utc.time() == time() else in_utc.astimezone(zone)).date()
