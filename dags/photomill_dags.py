"""One Airflow DAG per `<dag id>.photomill.yaml` beside this file. With none, one DAG runs on the demo data."""

from pathlib import Path

from photomill.pipeline.airflow.dag import build_dags

build_dags(Path(__file__).parent)
