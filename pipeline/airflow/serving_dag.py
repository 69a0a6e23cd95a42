"""The DAG `<dag id>_serving`, in which a person promotes a model or rolls one back.

It is a DAG of its own because a run cannot both fail and wait. A hold fails the daily run at once, and asks here.
"""

import itertools
from datetime import timedelta
from typing import Any, NamedTuple
from urllib.parse import quote

from airflow.providers.standard.operators.hitl import request_input
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import Param, get_current_context
from airflow.sdk.exceptions import AirflowSkipException

from ...components.core.runtime.errors import InputError
from ..runs.queries import is_held
from .announcements import announce, announcing
from .names import DECIDE, HOLD_PREFIX, serving_dag_id
from .notes import as_text, explaining_failure, write_note
from .project import Project

PROMOTE, ROLL_BACK, LEAVE = "Promote", "Roll back", "Change nothing"
PATIENCE = timedelta(days=7)
REASON = {"title": "Reason", "maxLength": 500}
DOCS = """### Promote or roll back

Changes which model of the DAG `{dag_id}` is served. The reason and your name are recorded with the new version.

- When the gate holds a model back, a run starts here and asks under **Required Actions** whether to promote it.
- **Trigger** this DAG to roll back, or to promote any run of `{dag_id}`.
"""


class Decision(NamedTuple):
    is_to_change: bool
    by: str
    reason: str


def fields(dag_id: str) -> Any:
    run_help = f"To promote: the run's id, as the DAG {dag_id} lists it."
    version_help = "To roll back: the version to serve again. If empty, the model before the served one."
    reason_help = "Recorded with the version. If empty, the run shows what would change and waits for your answer."
    return {
        "action": Param(ROLL_BACK, type="string", title="Action", enum=[ROLL_BACK, PROMOTE]),
        "version": Param(None, type=["null", "integer"], title="Version", minimum=1, description=version_help),
        "run": Param(None, type=["null", "string"], title="Run", pattern=r"^[\w.~:+-]*$", description=run_help),
        "reason": Param(None, type=["null", "string"], description=reason_help, **REASON),
    }


class RequestApproval(TriggerDagRunOperator):
    """Follows `publish` in the daily DAG. After a hold it starts a run of the serving DAG, which asks."""

    def __init__(self, *, project: Project, **options: Any) -> None:
        super().__init__(
            trigger_dag_id=serving_dag_id(project.dag_id),
            trigger_run_id=HOLD_PREFIX + "{{ run_id }}",
            conf={"action": PROMOTE, "run": "{{ run_id }}"},
            logical_date=None,
            # A run that is held back again is asked about again.
            reset_dag_run=True,
            **announcing(project),
            **options,
        )
        self.project = project

    def execute(self, context: Any) -> None:
        result = context["ti"].xcom_pull("publish")
        if not (result and is_held(result)):
            raise AirflowSkipException("The gate held nothing back.")
        # `publish` failed, so it could not announce a version from outside Airflow.
        announce(context, self.project, result["version"])
        super().execute(context)


def approval_address(dag_id: str, run_id: str) -> str:
    """Relative to Airflow's own address."""
    run = quote(HOLD_PREFIX + run_id, safe="")
    return f"dags/{serving_dag_id(dag_id)}/runs/{run}/tasks/{DECIDE}/required_actions"


def decide(project: Project) -> dict[str, Any] | None:
    context: Any = get_current_context()
    with explaining_failure(context):
        versions = project.versions()
        served = next((version for version in versions if version["state"] == "served"), None)
        candidate = _candidate(context, project, served)
        is_to_change, by, reason = _decision(context, candidate, served)
        signature = f"By {as_text(by)}: {as_text(reason)}" if by else f"Nobody answered in {PATIENCE.days} days."
        if not is_to_change or _is_served(candidate, served):
            ending = "This model is served already." if is_to_change else "The served model was not changed."
            write_note(context, f"{ending} {signature}")
            announce(context, project, served["version"] if served else None, served if is_to_change else None)
            return None
        target = candidate["run"] if candidate else context["params"]["version"]
        arguments = ["--on-engine", f"--reason={reason}", f"--by={by}", *(["--", str(target)] if target else [])]
        version = project.call("promote" if candidate else "rollback", *arguments)
        ending = "Promoted" if candidate else "Rolled back"
        write_note(context, f"**{ending}**, as version {version['version']}. {signature}")
        announce(context, project, version["version"], version)
        return version


def _candidate(context: Any, project: Project, served: dict[str, Any] | None) -> dict[str, Any] | None:
    """The result of the run that is to be promoted, as far as Airflow has it. None for a rollback."""
    params = context["params"]
    if params["action"] == ROLL_BACK:
        if params["run"]:
            raise InputError(f"A run was named, but the action is {ROLL_BACK}. Choose {PROMOTE}, or name a version.")
        if not served:
            raise InputError("Nothing is published yet, so there is nothing to roll back.")
        return None
    if not params["run"] or params["version"]:
        raise InputError(f"{PROMOTE} takes the id of a run of {project.dag_id}, and no version.")
    result = context["ti"].xcom_pull("publish", dag_id=project.dag_id, run_id=params["run"])
    return result or {"run": params["run"]}


def _is_served(candidate: dict[str, Any] | None, served: dict[str, Any] | None) -> bool:
    return bool(candidate and served and candidate["run"] == served["run"])


def _decision(context: Any, candidate: dict[str, Any] | None, served: dict[str, Any] | None) -> Decision:
    """Airflow runs the task from its start after each answer, and `request_input` then gives that answer."""
    this_try, memory, action = context["ti"], context["task_state_store"], context["params"]["action"]
    # A cleared task asks, or else it would roll back one model further each time.
    if (reason := _one_line(context["params"]["reason"])) and this_try.try_number == 1:
        return Decision(True, context["dag_run"].triggering_user_name or "Airflow", reason)
    situation, remark = [candidate and candidate["run"], served and served["version"]], ""
    for number in itertools.count():
        key = f"question-{this_try.id}-{number}"
        if (shown := memory.get(key)) is None:
            memory.set(key, shown := situation)
        subject, body = _question(context["params"], candidate, served)
        answer = request_input(
            key=key,
            subject=subject,
            body=remark + body,
            options=[action, LEAVE],
            defaults=LEAVE,
            params={"reason": Param("", type="string", description="Recorded with your name.", **REASON)},
            timeout=PATIENCE,
        )
        user, reason = answer["responded_by_user"], _one_line(answer["params_input"].get("reason"))
        decision = Decision(answer["chosen_options"] == [action], user["name"] if user else "", reason)
        if not decision.is_to_change or _is_served(candidate, served) or (reason and shown == situation):
            return decision
        problem = "The served model or this run changed while the question waited" if reason else "It needs a reason"
        remark = f"**{problem}, so please answer again.**\n\n"
    raise AssertionError("unreachable")


def _question(params: Any, candidate: dict[str, Any] | None, served: dict[str, Any] | None) -> tuple[str, str]:
    """A subject, and a body in Markdown."""
    now = f"Served now: version {served['version']}{_figures(served)}." if served else "Nothing is served yet."
    if not candidate:
        target = f"version {params['version']}" if params["version"] else "the model before the served one"
        return f"Roll back to {target}?", now
    parts = [f"The model of the run {as_text(params['run'])}{_figures(candidate)}.", now]
    remedies = [line for line in candidate.get("remedies", ()) if "photomill promote" not in line]
    lists = {
        "Why the gate did not publish it": candidate.get("reasons"),
        "Other ways out (put a setting in the DAG's config file, and clear that run)": remedies,
    }
    for heading, lines in lists.items():
        if lines:
            parts += [f"**{heading}**", "\n".join(f"- {as_text(line)}" for line in lines)]
    parts.append(f"That run's Report tab has the details. After {PATIENCE.days} days, nothing is changed.")
    what = f"the model for {candidate['date']}" if candidate.get("date") else "this model"
    return f"Promote {what}?", "\n\n".join(parts)


def _figures(model: dict[str, Any]) -> str:
    accuracy = f", with an accuracy of {model['accuracy']:.1%}" if "accuracy" in model else ""
    return accuracy + (f", on photos up to {model['date']}" if model.get("date") else "")


def _one_line(text: str | None) -> str:
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text or "").split())
