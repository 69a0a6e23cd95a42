"""What the Report tab knows of an Airflow run: its tasks' states, and the files that they point to."""

import contextlib
import csv
import io
import re
from typing import Any, NamedTuple, Self

from airflow.models.dagbag import DBDagBag
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from sqlalchemy import select

from ...components.core.runtime.errors import PhotomillError
from ...components.core.store import storage
from ...components.core.store.keys import digest
from ..step_names import STEP_NAMES
from .dag_runs import belongs_to
from .names import FAILURE, WORKDIR

FAILED_STATES = ("failed", "up_for_retry")
_dags = DBDagBag()


class Failure(NamedTuple):
    task: str
    cause: str
    """Empty if the task was killed before it could say."""
    will_retry: bool


class RunView(NamedTuple):
    running: list[str]
    failures: list[Failure]
    report: str
    """A location, or nothing. So is `photo_index`."""
    photo_index: str
    rejected: int
    """How many files a finished `convert` rejected."""

    @classmethod
    def of(cls, dag_id: str, run_id: str) -> Self:
        with create_session() as session:

            def xcom(task: str, key: str, kind: type) -> Any:
                query = XComModel.get_many(dag_ids=dag_id, run_id=run_id, task_ids=task, key=key, limit=1)
                entry = session.scalar(query)
                return entry.value if entry and isinstance(entry.value, kind) else kind()

            tasks = session.scalars(select(TaskInstance).filter_by(dag_id=dag_id, run_id=run_id))
            states = {task.task_id: task.state for task in tasks}
            converted, evaluated, judged = (
                xcom(task, "return_value", dict) for task in ("convert", "evaluate", "publish")
            )
            is_held = states.get("publish") == "failed" and judged.get("outcome") == "held_back"
            failures = [
                Failure(task, xcom(task, FAILURE, str), state != "failed")
                for task, state in sorted(states.items())
                if state in FAILED_STATES and not (is_held and task == "publish")
            ]
            dag = _dags.get_latest_version_of_dag(dag_id, session=session)
            workdir = dag and dag.default_args.get(WORKDIR)
        mentions = [*(failure.cause for failure in failures), str(converted.get("index"))]
        return cls(
            running=[task for task in STEP_NAMES if states.get(task) == "running"],
            failures=failures,
            report=_own_report(str(evaluated.get("report")), dag_id, run_id),
            photo_index=_own_index(" ".join(mentions), workdir) if workdir else "",
            rejected=converted.get("images", {}).get("rejected", 0),
        )

    def stamp(self) -> str:
        """Changes whenever the page would. `promote` and `rollback` rewrite a report without any task's running."""
        file = None
        with contextlib.suppress(OSError, PhotomillError):
            file = self.report and storage.stat(self.report)
        # A page that has its report need not be loaded again for each later task.
        return digest(self._replace(running=[]) if file else self, file)

    def rejected_files(self) -> list[dict[str, str]]:
        """Their rows of the index, if it can be read."""
        with contextlib.suppress(OSError, PhotomillError):
            rows = csv.DictReader(
                io.StringIO(storage.read(self.photo_index).decode() if self.photo_index else "", newline="")
            )
            return [row for row in rows if row["status"] == "rejected"]
        return []


# XComs can be edited, so these two let through only what belongs to the run, or at least to its DAG.
def _own_report(location: str, dag_id: str, run_id: str) -> str:
    named = re.search(r"/runs/([^/]+)/report\.html\Z", location)
    return location if named and belongs_to(named[1], dag_id, run_id) and not location.startswith("http") else ""


def _own_index(text: str, workdir: str) -> str:
    found = re.search(rf"{re.escape(workdir)}/steps/\w+/\w+/index\.csv", text)
    return found[0] if found else ""
