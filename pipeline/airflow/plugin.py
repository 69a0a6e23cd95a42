"""Shows a run's report as a tab of that run, to those who may see its DAG."""

from typing import Any

from airflow.plugins_manager import AirflowPlugin
from fastapi import FastAPI

PREFIX = "/photomill"


class _LazyApp(FastAPI):
    """Every Airflow process loads plugins. Only the API server should pay for importing the routes."""

    has_routes = False

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if not self.has_routes:
            from .report_route import router

            self.include_router(router)
            self.has_routes = True
        await super().__call__(scope, receive, send)


class ReportPlugin(AirflowPlugin):
    name = "photomill"
    fastapi_apps = [{"app": _LazyApp(openapi_url=None), "url_prefix": PREFIX, "name": "Photomill reports"}]
    external_views = [
        {
            "name": "Report",
            # Relative, so that it also works where Airflow is served below a path.
            "href": PREFIX.lstrip("/") + "/report/{DAG_ID}/{RUN_ID}",
            "destination": "dag_run",
            "url_route": "photomill-report",
            "applies_to": {"dag.tags.name": ["photomill"]},
        }
    ]
