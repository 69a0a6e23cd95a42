"""The routes behind the Report tab."""

import secrets
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import requires_access_dag
from fastapi import APIRouter, Depends, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from ...components.core.data.photo_index import to_csv
from ...components.core.runtime.errors import PhotomillError
from ...components.core.store import storage
from .names import PREFIX, TAB
from .run_view import RunView

# Plugin routes are open to anyone unless they ask for access themselves.
router = APIRouter(dependencies=[Depends(requires_access_dag("GET", DagAccessEntity.RUN))])
PRIVATE = {"Cache-Control": "private, no-store", "X-Content-Type-Options": "nosniff"}
# The report lies in a sandboxed frame of the page, and inherits this. Only the page's own script may run.
POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'nonce-{}'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'"
)
TEMPLATE = jinja2.Environment(autoescape=True).from_string(
    Path(__file__).with_name("tab.html.jinja").read_text("utf-8")
)


@router.get("/report/{dag_id}/{run_id:path}")
def report(request: Request, dag_id: str, run_id: str) -> HTMLResponse:
    view = RunView.of(dag_id, run_id)
    stamp, text, problem = view.stamp(), "", ""
    try:
        text = storage.read(view.report).decode(errors="replace") if view.report else ""
    except FileNotFoundError:
        problem = f"{view.report} was cleaned away, or this server cannot see the work directory."
    except (OSError, PhotomillError) as error:
        problem = str(error)
    run = f"{quote(dag_id)}/{quote(run_id, safe='')}"
    return _page(
        200 if text or view.failures else 404,
        view=view,
        report=text,
        problem=problem,
        rejected=view.rejected_files() if view.failures else [],
        stamp=stamp,
        addresses={name: f"{_airflow(request)}{PREFIX}/{name}/{run}" for name in ("stamp", "rejected")},
    )


@router.get("/stamp/{dag_id}/{run_id:path}")
def stamp(dag_id: str, run_id: str) -> Response:
    return Response(RunView.of(dag_id, run_id).stamp(), headers=PRIVATE, media_type="text/plain")


@router.get("/rejected/{dag_id}/{run_id:path}")
def rejected(dag_id: str, run_id: str) -> Response:
    columns = ("source", "label", "reason")
    rows = [[row[column] for column in columns] for row in RunView.of(dag_id, run_id).rejected_files()]
    if not rows:
        return _page(404, message="This run rejected no files, or this server cannot read its index.")
    headers = PRIVATE | {"Content-Disposition": 'attachment; filename="rejected.csv"'}
    return Response(to_csv([columns, *rows]), headers=headers, media_type="text/csv")


def refusal(request: Request, error: Any) -> Response:
    """A browser that is not logged in goes to the run's own page, which leads through the login and back."""
    is_a_visit = "text/html" in request.headers.get("Accept", "") and request.headers.get("Sec-Fetch-Dest") != "iframe"
    if error.status_code == 401 and is_a_visit:
        dag_id, run_id = (quote(request.path_params[name], safe="") for name in ("dag_id", "run_id"))
        return RedirectResponse(f"{_airflow(request)}/dags/{dag_id}/runs/{run_id}/plugin/{TAB}")
    if error.status_code == 401:
        return _page(401, message="Log in to Airflow to see this report.")
    return _page(403, message="Your login has expired, or it has no right to see the runs of this DAG.")


def _airflow(request: Request) -> str:
    """The path below which Airflow is served."""
    return request.scope["root_path"].removesuffix(PREFIX).rstrip("/")


def _page(status: int, **values: Any) -> HTMLResponse:
    nonce = secrets.token_urlsafe()
    headers = PRIVATE | {"Content-Security-Policy": POLICY.format(nonce)}
    return HTMLResponse(TEMPLATE.render(nonce=nonce, **values), status, headers)
