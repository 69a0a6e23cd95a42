"""The day that is picked, the day that is listed and the day of the photos, through Airflow's own iteration."""

import json
import os
import subprocess
import sys

import pytest

# Airflow sets itself up as it is imported, so it gets a process of its own.
CASES = """
import functools, json, sys
from types import SimpleNamespace
import pendulum
from airflow.serialization.serialized_objects import DagSerialization
from airflow.sdk import DAG
from airflow.timetables.base import DataInterval, TimeRestriction
from airflow.utils.types import DagRunType
from photomill.pipeline.airflow.dag_runs import day_of_run
from photomill.pipeline.airflow.timetable import PhotoDays

@functools.cache
def stored(schedule, zone):
    dag = DAG("a", schedule=PhotoDays(schedule, zone), start_date=pendulum.datetime(2000, 1, 1))
    return DagSerialization.from_dict(DagSerialization.to_dict(dag))

def day(info, zone):
    run = SimpleNamespace(run_type="backfill", data_interval_end=info.data_interval.end)
    return str(day_of_run(run, None, zone, True))

def backfill(schedule, zone, browser, first, last):
    start, end = (pendulum.parse(text, tz=browser or "UTC") for text in (first, last))
    infos = stored(schedule, zone).iter_dagrun_infos_between(start, end.end_of("day") if browser else end)
    shown = lambda moment: moment.in_timezone(browser or "UTC").to_date_string()
    return [[shown(info.run_after), shown(info.logical_date), day(info, zone)] for info in infos]

def scheduled(schedule, zone, last, number):
    timetable, runs = stored(schedule, zone).timetable, []
    last = last and DataInterval(*map(pendulum.parse, last))
    for _ in range(number):
        restriction = TimeRestriction(None, None, False)
        info = timetable.next_dagrun_info(last_automated_data_interval=last, restriction=restriction)
        last = info.data_interval
        name = timetable.generate_run_id(run_type=DagRunType.SCHEDULED, run_after=info.run_after, data_interval=last)
        runs.append([name, info.run_after.isoformat(), day(info, zone)])
    return runs

for line in sys.stdin:
    name, *arguments = json.loads(line)
    print("answer", json.dumps(globals()[name](*arguments)), flush=True)
"""
BROWSERS = ["Pacific/Honolulu", "America/New_York", "UTC", "Europe/Paris", "Asia/Kolkata", "Pacific/Auckland", None]


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    environment = os.environ | {"AIRFLOW_HOME": str(tmp_path_factory.mktemp("airflow"))}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CASES], env=environment, **pipes) as process:

        def ask(*case):
            print(json.dumps(case), file=process.stdin, flush=True)
            return json.loads(
                next(line for line in process.stdout if line.startswith("answer ")).removeprefix("answer")
            )

        yield ask


@pytest.mark.parametrize("browser", BROWSERS)
@pytest.mark.parametrize("zone", ["UTC", "America/Los_Angeles", "Asia/Tokyo", "Pacific/Kiritimati"])
def test_a_backfill_runs_and_lists_the_days_that_were_picked(ask, zone, browser):
    """Without a browser, the dates are those of the command line."""
    clocks_go_forward = ["2026-03-07", "2026-03-08", "2026-03-09"]
    for schedule in ("0 0 * * *", "30 2 * * *", "0 * * * *"):
        for days in (["2026-12-26"], clocks_go_forward):
            assert ask("backfill", schedule, zone, browser, days[0], days[-1]) == [[day] * 3 for day in days]


def test_a_backfill_keeps_to_a_weekly_schedule(ask):
    sundays = ["2026-03-01", "2026-03-08"]
    assert ask("backfill", "0 6 * * 1", "UTC", "America/New_York", *sundays) == [[day] * 3 for day in sundays]


def test_a_scheduled_run_starts_at_its_tick_and_is_named_after_its_photos(ask):
    last = ["2099-02-28T10:00Z", "2099-02-28T23:00Z"]
    assert ask("scheduled", "0 0 * * *", "Europe/Paris", last, 1) == [
        ["scheduled__2099-03-01T10:00:00+00:00", "2099-03-01T23:00:00+00:00", "2099-03-01"]
    ]


def test_each_tick_of_a_day_has_a_run_of_its_own(ask):
    runs = ask("scheduled", "0 */12 * * *", "UTC", ["2099-02-28T10:00Z", "2099-03-01T00:00Z"], 3)
    assert [name.removeprefix("scheduled__")[:19] for name, _, _ in runs] == [
        "2099-02-28T10:12:00",
        "2099-03-01T10:00:00",
        "2099-03-01T10:12:00",
    ]


@pytest.mark.parametrize(
    ("schedule", "last"),
    [
        pytest.param("0 0 * * *", ["2099-02-28T00:00Z", "2099-03-01T00:00Z"], id="a run of release 0.2.0"),
        pytest.param("0 6 * * *", ["2099-02-28T10:00Z", "2099-03-01T00:00Z"], id="a run at an earlier hour"),
    ],
)
def test_no_day_is_repeated_or_skipped_after(ask, schedule, last):
    assert [day for _, _, day in ask("scheduled", schedule, "UTC", last, 2)] == ["2099-03-01", "2099-03-02"]
