"""Looks up runs, versions and models for the commands that do not run the chain."""

import functools
from collections.abc import Mapping
from typing import Any

from ...components.core.runtime.errors import InputError, PhotomillError
from ...components.core.runtime.progress import log
from ...components.core.serving.fate import fate_of
from ...components.core.serving.saved_model import GRAPH
from ...components.core.serving.versions import Serving, Version
from ...components.core.store import locations, storage
from ..airflow.dag_runs import dag_of
from ..config import Config
from .facts import RunFacts, all_runs, load_facts
from .run import Run, serving_of


def check_workdir(config: Config) -> None:
    if not storage.children(f"{config.workdir}/runs"):
        raise InputError(f"{config.workdir} has no runs. Name the work directory with --workdir.")


def list_runs(config: Config) -> list[dict[str, Any]]:
    @functools.cache
    def history(serving: Serving) -> list[Version]:
        try:
            return serving.history()
        except PhotomillError as error:
            log.warning(f"Cannot tell which models are served. {error}")
            return []

    rows = []
    for facts in all_runs(config.workdir):
        run, result = recorded_run(facts, config), facts.result
        state = fate_of(run.key("export"), "", history(run.serving)).state if "export" in facts.steps else ""
        row = {"run": facts.id, "date": facts.day or facts.data_day, "started": facts.listed_at[:19]}
        row |= {"photos": result.get("images", {}).get("accepted"), "accuracy": result.get("accuracy")}
        rows.append(row | {"outcome": result.get("outcome") or f"reached {[*facts.steps][-1]}", "state": state})
    return rows


def list_versions(config: Config) -> list[dict[str, Any]]:
    serving = serving_of(config)
    states = dict.fromkeys(serving.numbers(), "kept")
    states[max(states, default=0)] = "served"
    return [version_row(version, states.get(version.number, "removed")) for version in serving.history()]


def version_row(version: Version, state: str) -> dict[str, Any]:
    row = {"version": version.number, "state": state, "run": version.run, "date": version.data_day or None}
    row |= {"accuracy": version.accuracy, "action": version.action, "at": version.at[:19]}
    return row | {"by": version.by, "reason": version.reason}


def is_held(result: Mapping[str, Any]) -> bool:
    """Whether the gate held a run's model back, and it is not served all the same."""
    return result.get("outcome") == "held_back" and result.get("state") not in ("served", "promoted", "restored")


def find_run(config: Config, name: str) -> str:
    """The run called `name`, or else the last try that made a model in the Airflow run of that id."""
    if load_facts(config.workdir, name):
        return name
    tries = [facts for facts in all_runs(config.workdir) if "export" in facts.steps and dag_of(facts.id, name)]
    tries.sort(key=lambda facts: facts.listed_at)
    if len({dag_of(facts.id, name) for facts in tries}) > 1:
        names = ", ".join(facts.id for facts in tries)
        raise InputError(f"Several DAGs have a run {name} in {config.workdir}. Name one of these: {names}.")
    return tries[-1].id if tries else name


def recorded_run(facts: RunFacts, config: Config) -> Run:
    """With the serving directory that was asked for, or else its own."""
    run = Run.of(facts, config.workdir)
    if config.serving_dir:
        run.config = run.config.model_copy(update={"serving_dir": config.serving_dir})
    return run


def find_model(location: str | None, config: Config) -> str:
    """The SavedModel at `location`, or the newest version in it, or else the config's served model."""
    serving = Serving(locations.absolute(location)) if location else serving_of(config)
    if storage.exists(f"{serving.location}/{GRAPH}"):
        return serving.location
    if served := serving.served():
        return serving.folder(served.number)
    advice = "Name one with --model, or its work directory with --workdir."
    raise InputError(f"There is no model in {serving.location}. {advice}")
