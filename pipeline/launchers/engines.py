"""Runs the chain with some or all of its steps on an engine. Each launch is the same CLI with the same config."""

import uuid
from collections.abc import Callable
from datetime import UTC, date, datetime
from itertools import groupby
from typing import Any

import yaml

from ...components.core.runtime import cluster
from ...components.core.runtime.errors import InputError
from ...components.core.runtime.progress import log
from ...components.core.store.digests import digest
from ..config import Config
from ..step_names import STEP_NAMES
from .outcome import train_with_retries
from .remote import Engine, Launch, follow
from .settings import LaunchSettings, Resources

RunHere = Callable[[Config, date | None, str, str, bool], dict[str, Any]]


def run_on_engine(
    config: Config, day: date | None, until: str, run_id: str | None, resume: bool, run_here: RunHere
) -> dict[str, Any]:
    resume = resume and run_id is not None
    steps = [until] if resume else STEP_NAMES[: STEP_NAMES.index(until) + 1]
    run_id = run_id or f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:6]}"
    inner, result = config.model_copy(update={"launch": LaunchSettings()}), {}
    # Neighbouring steps that want the same resources share a launch, which saves starting one for each.
    # Training has retries of its own, so it shares none.
    for (_, members), neighbours in groupby(steps, lambda step: (step == "train", _members(config, step))):
        *_, last = neighbours
        if members is None:
            result = run_here(inner, day, last, run_id, resume)
        else:
            command = [last] if resume else ["run", f"--until={last}"]
            options = [f"--run-id={run_id}", *([f"--date={day}"] if day else []), *as_arguments(inner), "--json"]
            name = f"photomill-{last}-{digest(config.workdir, run_id)[:10]}"
            result = _launch(config, last, Launch(name, "", [*command, *options], *members))
        resume = True
    return result


def _members(config: Config, step: str) -> tuple[list[str], dict[str, Resources]] | None:
    """The roles of a step's members and each role's resources, or None if it runs here."""
    launch, train = config.launch, config.train
    if step not in launch.remote_steps:
        return None
    if step != "train":
        return ["chief"], {"chief": launch.resources_of(step)}
    roles = cluster.roles(train.workers, train.parameter_servers)
    # Under all-reduce, the chief is a worker too.
    like = {"chief": () if train.parameter_servers else ("worker",)}
    return roles, {role: launch.resources_of(step, *like.get(role, ()), role) for role in roles}


def _launch(config: Config, step: str, launch: Launch) -> dict[str, Any]:
    def attempt(_: int) -> dict[str, Any]:
        log.info(f"Starting {launch.name} on {config.launch.engine}")
        this = launch._replace(attempt=uuid.uuid4().hex[:12])
        return follow(_engine(this, config.launch), this)

    return train_with_retries(attempt, config.train.retries if step == "train" else 0)


def _engine(launch: Launch, settings: LaunchSettings) -> Engine:
    try:
        if settings.engine == "yarn":
            from .yarn import YarnService

            return YarnService(launch, settings.yarn)
        from .kubernetes import KubernetesJob
    except ImportError as error:
        extra = "hadoop" if settings.engine == "yarn" else "kubernetes"
        raise InputError(f"{error}. Install Photomill with its `{extra}` extra.") from None
    return KubernetesJob(launch, settings.kubernetes)


def as_arguments(config: Config) -> list[str]:
    """`--set` options that give `config` again, for a process that cannot see the config file."""
    given = config.model_dump(mode="json", exclude_unset=True) | {"workdir": config.workdir}
    return [f"--set={key}={value if isinstance(value, str) else _flow(value)}" for key, value in given.items()]


def _flow(section: Any) -> str:
    return "null" if section is None else yaml.safe_dump(section, default_flow_style=True, width=2**30).strip()
