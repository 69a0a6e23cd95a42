"""The fields of the daily DAG's trigger and backfill forms."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from airflow.sdk import Param

from ...components.core.models.catalog import BACKBONES

# Fields that override a setting. None is free text, so the right to trigger is no right to run code.
OVERRIDES = {"backbone": "model.backbone", "mode": "train.mode", "epochs": "train.epochs", "workers": "train.workers"}
AS_CONFIGURED = "as configured"
# Airflow's backfill form sends no field at all unless that box is ticked.
NEEDS_THE_BOX = 'A backfill ignores this unless "Override parameters on existing runs" is ticked, even for new runs.'


def fields(timezone: str) -> Any:
    choice = partial(Param, AS_CONFIGURED, type="string", description=NEEDS_THE_BOX)
    number_help = f"Leave empty to follow the config. {NEEDS_THE_BOX}"
    number = partial(Param, None, type=["null", "integer"], minimum=1, description=number_help)
    day_help = (
        f"For a single run. If empty, it is the day on which the logical date falls in {timezone}. A backfill takes "
        "its days from the date range instead, and each of its runs uses the photos up to its own day."
    )
    return {
        "date": Param(None, type=["null", "string"], title="Photos up to", description=day_help, format="date"),
        "backbone": choice(title="Backbone", enum=[AS_CONFIGURED, *BACKBONES]),
        "mode": choice(title="Mode", enum=[AS_CONFIGURED, "frozen", "fine_tune", "scratch"]),
        "epochs": number(title="Epochs"),
        "workers": number(title="Workers", maximum=64),
    }


def chosen_settings(params: Mapping[str, Any]) -> list[str]:
    """As KEY=VALUE."""
    return [f"{key}={params[name]}" for name, key in OVERRIDES.items() if params[name] not in (None, AS_CONFIGURED)]
