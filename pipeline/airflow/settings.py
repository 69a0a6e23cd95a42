"""The DAG's settings. This imports nothing of Airflow's, since every config has them."""

import zoneinfo
from typing import Annotated

from pydantic import Field, field_validator

from ...components.core.runtime.errors import InputError
from ...components.core.settings import Settings


class AirflowSettings(Settings):
    schedule: str | None = "0 0 * * *"
    """When the DAG runs, as a cron expression. `null` leaves it to manual runs."""
    timezone: str = "UTC"
    """The time zone of the schedule, and of the days in the source."""
    retries: Annotated[int, Field(ge=0)] = 2
    """Retries of a task after a fault that may pass."""
    timeout_minutes: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 720
    """Time limit of each task."""

    @field_validator("timezone")
    @classmethod
    def _exists(cls, name: str) -> str:
        if name != "UTC" and name not in zoneinfo.available_timezones():
            raise ValueError("unknown time zone; use a name such as Europe/Paris")
        return name

    def check_schedule(self) -> None:
        """Apart from the validators, since the library comes with Airflow and only a DAG has a use for the schedule."""
        from croniter import CroniterError, croniter

        # Airflow has this one preset more than the library.
        if not self.schedule or self.schedule == "@quarterly":
            return
        try:
            croniter(self.schedule).get_next()
        except CroniterError:
            if croniter.is_valid(f"@{self.schedule}"):
                advice = f"Did you mean @{self.schedule}?"
            elif croniter.is_valid(self.schedule):
                advice = "No such date ever comes."
            else:
                advice = "Give a minute (0-59), hour (0-23), day, month and weekday, such as '30 6 * * *', or null."
            raise InputError(f"airflow.schedule cannot be {self.schedule!r}. {advice}") from None
