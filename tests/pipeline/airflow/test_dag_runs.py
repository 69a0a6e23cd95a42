from collections import namedtuple
from datetime import datetime

import pytest

from photomill.components.core.runtime.errors import InputError
from photomill.pipeline.airflow.dag_runs import day_of_run

DagRun = namedtuple("DagRun", "run_type logical_date data_interval_end")


@pytest.mark.parametrize(
    ("kind", "logical", "end", "asked", "zone", "day"),
    [
        ("scheduled", "03-01T00:00", "03-02T00:00", None, "UTC", "2026-03-01"),
        ("scheduled", "02-28T23:00", "03-01T23:00", None, "Europe/Paris", "2026-03-01"),
        ("scheduled", "03-01T06:00", "03-08T06:00", None, "UTC", "2026-03-07"),
        ("backfill", "03-01T00:00", "03-02T00:00", "2026-05-05", "UTC", "2026-03-01"),
        ("manual", "03-02T15:00", "03-02T00:00", None, "UTC", "2026-03-02"),
        ("manual", "03-02T15:00", "03-02T00:00", "2026-01-05", "UTC", "2026-01-05"),
        ("manual", "03-02T00:00", None, None, "America/New_York", "2026-03-02"),
        ("manual", "03-02T01:00", None, None, "America/New_York", "2026-03-01"),
        ("manual", None, None, None, "UTC", "None"),
    ],
)
def test_the_day_of_each_kind_of_run(kind, logical, end, asked, zone, day):
    logical, end = (text and datetime.fromisoformat(f"2026-{text}Z") for text in (logical, end))
    assert str(day_of_run(DagRun(kind, logical, end), asked, zone, True)) == day


def test_a_growing_folder_runs_but_cannot_be_backfilled():
    moment = datetime.fromisoformat("2026-03-01T00:00Z")
    assert day_of_run(DagRun("scheduled", moment, moment), None, "UTC", False) is None
    with pytest.raises(InputError, match="cannot be rewound"):
        day_of_run(DagRun("backfill", moment, moment), None, "UTC", False)
