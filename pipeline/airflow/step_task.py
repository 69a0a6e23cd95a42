"""What a task of the daily DAG does: one step of the chain, on the Photomill run that its Airflow run stands for."""

from typing import Any

from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowFailException

from ...components.core.runtime.errors import InputError
from ..runs.queries import is_held
from ..steps import waves
from .announcements import announce
from .dag_runs import day_of_run, name_of_try
from .notes import as_text, end_log_with, explaining_failure, log, write_note
from .project import Project
from .serving_dag import approval_address
from .trigger_form import chosen_settings

# Up to here a run has no model that a fresh start would throw away.
MAY_START_AFRESH = ("split", "transform", "embed", "train")
ENDINGS = {
    "published": "Published as version {version}.",
    "unchanged": "Nothing new: version {version} stays.",
    "superseded": "Not published: version {version} has newer photos.",
    "held_back": "Held back by the gate, and since {state}.",
}


def run_step(project: Project, step: str) -> dict[str, Any]:
    context: Any = get_current_context()
    with explaining_failure(context):
        result = {key: value for key, value in _call(context, project, step).items() if key != "classes"}
        if step != "publish":
            return result
        if not is_held(result):
            own = result | {"action": "published"} if result["published"] else None
            announce(context, project, result["version"], own)
    scope = _scope(context, result)
    if is_held(result):
        _fail_as_held(context, result, scope)
    write_note(context, f"{ENDINGS[result['outcome']].format_map(result)} {scope}")
    return result


def _call(context: Any, project: Project, step: str) -> dict[str, Any]:
    run, params, this_try = context["dag_run"], context["params"], context["ti"]
    day = day_of_run(run, params["date"], project.config.airflow.timezone, project.has_days)
    options = [*([f"--date={day}"] if day else []), *(f"--set={setting}" for setting in chosen_settings(params))]
    if step != "convert":
        try:
            return project.call(step, f"--run-id={_name_so_far(context, project, step)}", *options)
        except InputError:
            if this_try.try_number == 1 or step not in MAY_START_AFRESH:
                raise
            # Whoever cleared the task has probably mended the photos or the config, which a recorded run cannot see.
            log.info("That was with what this run began on. Starting afresh, on the photos and config as they are now.")
    return project.call(step, f"--run-id={name_of_try(run.dag_id, run.run_id, str(this_try.id))}", *options)


def _name_so_far(context: Any, project: Project, step: str) -> str:
    """The run that `convert` began, or else the one that a later task began in its place."""
    earlier = [need.name for wave in waves(step, project.config)[:-1] for need in wave]
    results = (context["ti"].xcom_pull(name) for name in earlier)
    names = list(dict.fromkeys(result["run"] for result in results if result))
    return names[-1] if names else f"{context['dag_run'].dag_id}-{context['dag_run'].run_id}"


def _scope(context: Any, result: dict[str, Any]) -> str:
    """Which photos and settings the run has, since neither a browser's time zone nor the backfill form can tell."""
    photos = f"Photos up to {result['date']}" if result["date"] else "All photos"
    return f"{photos}, with {', '.join(chosen_settings(context['params'])) or 'the settings of the config'}."


def _fail_as_held(context: Any, result: dict[str, Any], scope: str) -> None:
    """A failure is what Airflow's lists, dashboard and alerts all take notice of."""
    run, reasons = context["dag_run"], " ".join(result["reasons"])
    context["ti"].xcom_push("return_value", result)
    link = f"[Promote it, or keep it back]({approval_address(run.dag_id, run.run_id)})."
    write_note(context, f"**Held back by the gate.** {link} {scope} {as_text(reasons)}")
    message = " ".join([f"Held back by the gate. {reasons}", *result.get("remedies", ())])
    end_log_with(message)
    raise AirflowFailException(message)
