"""Runs the chain with some or all of its steps on an engine. Each launch is the same CLI with the same config."""

import uuid
from collections.abc import Callable
from datetime import UTC, date, datetime
from typing import Any

import yaml

from ...components.core.data.reports import RunResult
from ...components.core.runtime import cluster
from ...components.core.runtime.errors import InputError
from ...components.core.runtime.progress import log
from ...components.core.store.keys import digest
from ..config import Config
from ..steps import STEPS, waves
from .processes import with_retries
from .remote import Engine, Launch, follow
from .settings import TRAINING, LaunchSettings, Resources

RunHere = Callable[[Config, date | None, str, str, bool], RunResult]


def run_on_engine(
    config: Config, day: date | None, until: str, run_id: str | None, resume: bool, run_here: RunHere
) -> RunResult:
    resume = resume and run_id is not None
    steps = [until] if resume else [step.name for wave in waves(until, config) for step in wave]
    run_id = run_id or f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:6]}"
    inner, results = config.model_copy(update={"launch": LaunchSettings()}), []
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        if following and _goes_along(config, step, following):
            continue
        if members := _members(config, step):
            command = [step] if resume else ["run", f"--until={step}"]
            options = [f"--run-id={run_id}", *([f"--date={day}"] if day else []), *as_arguments(inner), "--json"]
            name = f"photomill-{step}-{digest(config.workdir, run_id)[:10]}"
            results.append(_launch(config, step, Launch(name, "", [*command, *options], *members)))
        else:
            results.append(run_here(inner, day, step, run_id, resume))
        resume = True
    return results[-1]


def run_beside_publish(config: Config, command: str, *arguments: str) -> Any:
    """Run a command on versions where `publish` runs, and return its JSON. None if that is here."""
    if not (members := _members(config, "publish")):
        return None
    inner = as_arguments(config.model_copy(update={"launch": LaunchSettings()}))
    name = f"photomill-{command}-{uuid.uuid4().hex[:10]}"
    return _launch(config, "publish", Launch(name, "", [command, *inner, "--json", *arguments], *members))


def _goes_along(config: Config, step: str, following: str) -> bool:
    """Whether the following step's launch can make this one too, which saves starting one for each."""
    is_alike = _members(config, step) == _members(config, following)
    # Training has retries of its own.
    return step in STEPS[following].needs(config) and is_alike and (step in TRAINING) == (following in TRAINING)


def _members(config: Config, step: str) -> tuple[list[str], dict[str, Resources]] | None:
    """The roles of a step's members and each role's resources, or None if it runs here."""
    launch, train = config.launch, config.train
    if step not in launch.remote_steps:
        return None
    if not STEPS[step].uses_workers(config):
        return ["chief"], {"chief": launch.resources_of(step)}
    roles = cluster.roles(train.workers, train.parameter_servers)
    # Under all-reduce, the chief is a worker too.
    like = {"chief": () if train.parameter_servers else ("worker",)}
    return roles, {role: launch.resources_of(step, *like.get(role, ()), role) for role in roles}


def _launch(config: Config, step: str, launch: Launch) -> Any:
    def attempt(_: int) -> Any:
        log.info(f"Starting {launch.name} on {config.launch.engine}")
        this = launch._replace(attempt=uuid.uuid4().hex[:12])
        return follow(_engine(this, config.launch), this)

    return with_retries(attempt, config.train.retries if step in TRAINING else 0)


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
