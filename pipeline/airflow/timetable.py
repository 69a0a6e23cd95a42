"""A cron schedule whose runs are dated by the day of their photos, in whichever time zone they are looked at.

Airflow's backfill form sends a picked day as the moments at which it begins and ends in the browser, and its lists
show moments in the browser's zone too. Midnight lies on another day in half of the world. 10:00 UTC lies on the same
day from UTC-10 to UTC+13:45, so that is a day's logical date.
"""

from datetime import timedelta
from typing import Any

import pendulum
from airflow import settings
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction
from airflow.timetables.interval import CronDataIntervalTimetable
from airflow.utils.types import DagRunType
from pendulum import Date, DateTime

HOUR_OF_A_DAY = 10


class PhotoDays(CronDataIntervalTimetable):
    """Each tick of the cron expression is for the day before it. A run's interval ends at its tick."""

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        # The DAG does not catch up, so only a backfill asks for that.
        if restriction.catchup and restriction.earliest and restriction.latest:
            return self._next_in_backfill(last_automated_data_interval, restriction.earliest, restriction.latest)
        return self._next_scheduled(last_automated_data_interval)

    def infer_manual_data_interval(self, *, run_after: DateTime) -> DataInterval:
        moment = pendulum.instance(run_after)
        return DataInterval(moment, self._end_of(moment.in_timezone(self._timezone).date()))

    def generate_run_id(
        self, *, run_type: DagRunType, run_after: DateTime, data_interval: DataInterval | None, **extra: Any
    ) -> str:
        # Airflow names a backfill's runs by their logical date, and would name these by the day after it.
        is_scheduled = run_type == DagRunType.SCHEDULED
        moment = data_interval.start if is_scheduled and data_interval else run_after
        return run_type.generate_run_id(suffix=moment.isoformat())

    def _next_scheduled(self, last: DataInterval | None) -> DagRunInfo:
        tick = self._align_to_prev(pendulum.now("UTC"))
        # After a change of the schedule, a later tick can stand for a day that has had its run.
        while last and (tick <= last.end or self._interval(tick).start <= last.start):
            tick = self._get_next(max(tick, last.end))
        return DagRunInfo(run_after=tick, data_interval=self._interval(tick))

    def _next_in_backfill(self, last: DataInterval | None, earliest: DateTime, latest: DateTime) -> DagRunInfo | None:
        """One run for each picked day that the schedule has a tick for."""
        first = last.start.date().add(days=1) if last else _first_day_from(earliest)
        interval = self._interval(self._align_to_next(self._end_of(first)))
        # The command line and the API give a last day as the midnight at which it begins.
        last_day = self._bare_day(latest)
        if interval.start > (_moment_of(last_day) if last_day else latest):
            return None
        # The lists of runs show `run_after`.
        return DagRunInfo(run_after=interval.start, data_interval=interval)

    def _bare_day(self, moment: DateTime) -> Date | None:
        for zone in (self._timezone, settings.TIMEZONE, "UTC"):
            local = moment.in_timezone(zone)
            if local == local.start_of("day"):
                return local.date()
        return None

    def _interval(self, tick: DateTime) -> DataInterval:
        day = tick.in_timezone(self._timezone).date().subtract(days=1)
        # Logical dates are unique, so a day's further ticks get a second for each minute since its first.
        since_first: timedelta = tick - self._align_to_next(self._end_of(day))
        return DataInterval(_moment_of(day).add(seconds=since_first.total_seconds() / 60), tick)

    def _end_of(self, day: Date) -> DateTime:
        after = day.add(days=1)
        return pendulum.datetime(after.year, after.month, after.day, tz=self._timezone).in_timezone("UTC")


def _first_day_from(earliest: DateTime) -> Date:
    day = earliest.in_timezone("UTC").date()
    return day if _moment_of(day) >= earliest else day.add(days=1)


def _moment_of(day: Date) -> DateTime:
    return pendulum.datetime(day.year, day.month, day.day, HOUR_OF_A_DAY)
