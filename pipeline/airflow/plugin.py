"""Gives Airflow the DAG's timetable, each run's note and Report tab, and a button that leads to the serving DAG."""

from typing import Any

from airflow.plugins_manager import AirflowPlugin
from fastapi import FastAPI

from . import note_listener
from .names import PREFIX, TAB, TAG, serving_dag_id
from .timetable import PhotoDays

# An arrow up and an arrow down, in a grey that shows on both themes.
ICON = (
    "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24' fill='none' stroke='%23718096' "
    "stroke-width='2.5' stroke-linecap='round' stroke-linejoin='round'%3E"
    "%3Cpath d='M7 20V4L3 8m4-4 4 4m6-4v16l-4-4m4 4 4-4'/%3E%3C/svg%3E"
)


class _LazyApp(FastAPI):
    """Every Airflow process loads plugins. Only the API server should pay for importing the routes."""

    has_routes = False

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if not self.has_routes:
            from .report_route import refusal, router

            self.include_router(router)
            for status in (401, 403):
                self.add_exception_handler(status, refusal)
            self.has_routes = True
        await super().__call__(scope, receive, send)


class ReportPlugin(AirflowPlugin):
    name = "photomill"
    listeners = [note_listener]
    timetables = [PhotoDays]
    fastapi_apps = [{"app": _LazyApp(openapi_url=None), "url_prefix": PREFIX, "name": "Photomill reports"}]
    external_views = [
        {
            "name": "Report",
            # Relative, so that it also works where Airflow is served below a path.
            "href": PREFIX.lstrip("/") + "/report/{DAG_ID}/{RUN_ID}",
            "destination": "dag_run",
            "url_route": TAB,
            "applies_to": {"dag.tags.name": [TAG]},
        }
    ]
    ui_actions = [
        {
            "name": "Promote or roll back",
            "icon": ICON,
            "action_type": "link",
            "href": f"dags/{serving_dag_id('{DAG_ID}')}",
            "destination": "dag",
            "applies_to": {"dag.tags.name": [TAG]},
        }
    ]
