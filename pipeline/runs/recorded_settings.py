"""The settings in a run's facts: reading them under a later release, and going on with them."""

import json
from typing import Any

from pydantic import ValidationError

from ...components.core.runtime.errors import InputError
from ...components.core.runtime.progress import log
from ..config import Config, flat_settings, nested_settings, setting_fields

# Settings for where and how patiently the work is done. No result depends on them.
OPERATIONAL = ("workdir", "beam", "launch", "airflow", "train.retries", "train.checkpoint_seconds")
CHANGEABLE = (*OPERATIONAL, "gate")


def config_of(settings: dict[str, Any], workdir: str) -> Config:
    """Whatever this release no longer accepts is left at its default. `outdated_settings` names those."""
    values = flat_settings(settings) | {"workdir": workdir}
    values = {key: value for key, value in values.items() if key in setting_fields()}
    while True:
        try:
            return Config.model_validate(nested_settings(values))
        except ValidationError as error:
            place = ".".join(part for part in error.errors()[0]["loc"][:2] if isinstance(part, str))
            # A rule between settings names none, so then only the locations are kept.
            refused = [key for key in values if _is_under(key, place) or (not place and "." in key)]
            if not refused:
                raise
            values = {key: value for key, value in values.items() if key not in refused}


def outdated_settings(settings: dict[str, Any], config: Config) -> list[str]:
    """The recorded settings that decide a result and that `config` does not have."""
    ours = flat_settings(config.model_dump(mode="json"))
    deciding = {key: value for key, value in flat_settings(settings).items() if not _is_under(key, *CHANGEABLE)}
    return [key for key, value in deciding.items() if key not in ours or ours[key] != value]


def going_on(run_id: str, settings: dict[str, Any], asked: Config) -> Config:
    """The recorded `settings`, with the gate and operational ones that were `asked` for. Any other must agree."""
    recorded = flat_settings(config_of(settings, asked.workdir).model_dump(mode="json"))
    given = flat_settings(asked.model_dump(mode="json", exclude_unset=True))
    free = {key: value for key, value in given.items() if _is_under(key, *CHANGEABLE)}
    if differing := [key for key, value in given.items() if key not in free and _differs(key, value, recorded)]:
        pairs = [f"{key}={_shown(recorded.get(key))}, not {_shown(given[key])}" for key in differing]
        raise InputError(
            f"Run {run_id} has {'; '.join(pairs)}. Only its gate settings can change. For other settings, "
            "start a new run: choose another --run-id, or in Airflow clear the convert task."
        )
    assumed = flat_settings(asked.model_dump(mode="json"))
    own = [key for key in recorded if key not in given and recorded[key] != assumed.get(key)]
    if shown := [f"{key}={_shown(recorded[key])}" for key in own if not _is_under(key, *OPERATIONAL)]:
        log.info(f"Run {run_id} goes on with its own settings: {', '.join(shown)}")
    # The engine that the run began on has no say in where it goes on.
    kept = {key: value for key, value in recorded.items() if not _is_under(key, "launch")}
    return Config.model_validate(nested_settings(kept | free))


def _differs(key: str, value: Any, recorded: dict[str, Any]) -> bool:
    if key in setting_fields():
        return key not in recorded or recorded[key] != value
    # An optional section that was named alone, as `augment: null` or `augment: {}`.
    return (value is None) != (key in recorded)


def _is_under(key: str, *sections: str) -> bool:
    return any(key == section or key.startswith(f"{section}.") for section in sections)


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
