"""One event on the Asset `<dag id>_model` for each version that is served, whoever made it."""

from typing import Any

from airflow.sdk import Asset, AssetAlias

from ..runs.run import serving_of
from .project import Project


def announcing(project: Project) -> dict[str, Any]:
    """The arguments of a task that may announce. Through an alias, a task that succeeds can still emit nothing."""
    # With an alias as an inlet, Airflow 3.4's DAG processor hangs on a DAG's failure callback.
    return {"inlets": [_asset(project)], "outlets": [_alias(project)]}


def announce(context: Any, project: Project, served: int | None, own: dict[str, Any] | None = None) -> None:
    """Emit the events that are missing up to version `served`. `own` describes it, if this task made it.

    A version from outside Airflow is announced here too, late. Those from before the DAG's first event never are.
    """
    location = serving_of(project.config).location
    numbers = {extra.get("version", 0) for extra in _told(context, project, location)}
    if not served or not (own or numbers) or (not own and served in numbers):
        return
    last = max((number for number in numbers if number < served), default=served - 1)
    versions = [own] if own else []
    if last < served - len(versions):
        versions = [row for row in project.versions() if last < row["version"] <= served]
    # Read again, since another task may have announced one meanwhile.
    told = _told(context, project, location)
    for version in versions:
        extra = {key: version[key] for key in ("version", "accuracy", "date", "run", "action")}
        if version["action"] != "published":
            extra |= {"by": version["by"], "reason": version["reason"]}
        if not any(_is_same(earlier, extra) for earlier in told):
            context["outlet_events"][_alias(project)].add(_asset(project), extra=extra | {"serving_dir": location})


def _is_same(earlier: dict[str, Any], extra: dict[str, Any]) -> bool:
    """A serving directory that was emptied gives its numbers out again. Events up to release 0.2.0 name no run."""
    return all(earlier.get(key, extra[key]) == extra[key] for key in ("version", "accuracy", "run"))


def _told(context: Any, project: Project, location: str) -> list[dict[str, Any]]:
    extras = (event.extra or {} for event in context["inlet_events"][_asset(project)])
    return [extra for extra in extras if extra.get("serving_dir") == location]


def _asset(project: Project) -> Asset:
    return Asset(f"{project.dag_id}_model")


def _alias(project: Project) -> AssetAlias:
    return AssetAlias(f"{project.dag_id}_published")
