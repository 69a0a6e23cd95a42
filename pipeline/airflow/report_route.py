"""The route behind the report tab."""

import contextlib
import re

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import requires_access_dag
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from fastapi import APIRouter, Depends
from fastapi.responses import HTMLResponse

from ...components.core.store import storage
from .dag_runs import belongs_to

router = APIRouter()
HEADERS = {
    "Content-Security-Policy": "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'",
    "Cache-Control": "private, no-store",
}
MISSING = """<p style="font-family: system-ui; color: gray">This run has no Photomill report. One appears when its
evaluate task ends, provided that this server can read the work directory.</p>"""


# Plugin routes are open to anyone unless they ask for access themselves.
@router.get("/report/{dag_id}/{run_id:path}", dependencies=[Depends(requires_access_dag("GET", DagAccessEntity.RUN))])
def report(dag_id: str, run_id: str) -> HTMLResponse:
    with create_session() as session:
        query = XComModel.get_many(dag_ids=dag_id, run_id=run_id, task_ids="evaluate", key="return_value", limit=1)
        entry = session.scalar(query)
        result = entry and entry.value
    location = str(result.get("report")) if isinstance(result, dict) else ""
    # XComs can be edited, so only this run's own report is ever read.
    named = re.search(r"/runs/([^/]+)/report\.html\Z", location)
    if named and belongs_to(named[1], dag_id, run_id) and not location.startswith("http"):
        with contextlib.suppress(FileNotFoundError):
            return HTMLResponse(storage.read(location), headers=HEADERS)
    return HTMLResponse(MISSING, 404, HEADERS)
