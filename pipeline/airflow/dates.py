"""Which day an Airflow run is for."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from ...components.core.runtime.errors import InputError


def day_of_run(
    run_type: str,
    logical_date: datetime | None,
    interval_end: datetime | None,
    asked: str | None,
    timezone: str,
    source_is_dated: bool,
) -> date | None:
    """The last day whose photos the run may use. None means all that there are."""
    if not source_is_dated:
        if run_type == "backfill" or asked:
            raise InputError(
                "The source has no {date} in it, so it cannot be rewound to an earlier day. Trigger a plain run."
            )
        return None
    zone = ZoneInfo(timezone)
    if run_type in ("scheduled", "backfill") and interval_end:
        # The last day that was complete when the interval closed. On a daily schedule it is the logical date.
        return interval_end.astimezone(zone).date() - timedelta(days=1)
    if asked:
        return date.fromisoformat(asked)
    # A manual run's interval ends before its logical date, which is not what someone who picks a date means.
    return logical_date.astimezone(zone).date() if logical_date else None
