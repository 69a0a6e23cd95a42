"""The DAG's settings. This imports nothing of Airflow's, since every config has them."""

import zoneinfo
from typing import Annotated

from pydantic import Field, field_validator

from ...components.core.settings import Settings


class AirflowSettings(Settings):
    schedule: str | None = "0 0 * * *"
    """When the DAG runs, as a cron expression. `null` leaves it to manual runs."""
    timezone: str = "UTC"
    """The time zone of the schedule, and of the days in the source."""
    retries: Annotated[int, Field(ge=0)] = 2
    """Retries of a task after a fault that may pass."""
    timeout_minutes: Annotated[float, Field(gt=0)] = 720
    """Time limit of each task."""

    @field_validator("timezone")
    @classmethod
    def _exists(cls, name: str) -> str:
        if name != "UTC" and name not in zoneinfo.available_timezones():
            raise ValueError("unknown time zone; use a name such as Europe/Paris")
        return name
