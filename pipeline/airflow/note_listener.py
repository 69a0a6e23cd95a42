"""Puts what a run's tasks said into its note, as the run starts and ends.

A task could set the note itself, but it cannot read it, and so would erase what a person wrote there.
"""

from typing import Any

from airflow.listeners import hookimpl

from .names import NOTE, SERVING_TAG, TAG, daily_dag_id

OUR_LINE = "Photomill: "
LONGEST_NOTE = 1000


@hookimpl
def on_dag_run_running(dag_run: Any) -> None:
    _update(dag_run)


@hookimpl
def on_dag_run_failed(dag_run: Any) -> None:
    _update(dag_run)


@hookimpl
def on_dag_run_success(dag_run: Any) -> None:
    said, promoted = _update(dag_run), (dag_run.conf or {}).get("run")
    if said and promoted and SERVING_TAG in dag_run.dag.tags:
        # The run that was decided on shows the decision too.
        runs = _session_of(dag_run).query(type(dag_run))
        if decided := runs.filter_by(dag_id=daily_dag_id(dag_run.dag_id), run_id=promoted).first():
            _write(decided, [said, _last_said(decided)])


def _update(dag_run: Any) -> str:
    if not (dag_run.dag and {TAG, SERVING_TAG} & set(dag_run.dag.tags)):
        return ""
    said = _last_said(dag_run)
    _write(dag_run, [said])
    return said


def _last_said(dag_run: Any) -> str:
    """A task that was cleared has said nothing."""
    from airflow.models.xcom import XComModel

    newest = XComModel.get_many(dag_ids=dag_run.dag_id, run_id=dag_run.run_id, key=NOTE, limit=1)
    entry = _session_of(dag_run).scalar(newest)
    return " ".join(str(entry.value).split()) if entry else ""


def _write(dag_run: Any, lines: list[str]) -> None:
    theirs = "\n".join(line for line in (dag_run.note or "").splitlines() if not line.startswith(OUR_LINE)).strip()
    ours, room = "\n\n".join(OUR_LINE + line for line in lines if line), LONGEST_NOTE - len(theirs) - 2
    if len(ours) > room:
        ours = f"{ours[: room - 1]}…" if room > len(OUR_LINE) else ""
    if note := f"{ours}\n\n{theirs}".strip():
        dag_run.note = note
    else:
        dag_run.dag_run_note = None


def _session_of(dag_run: Any) -> Any:
    """The scheduler's own, so that the note changes together with the run's state."""
    from sqlalchemy.orm import object_session

    return object_session(dag_run)
