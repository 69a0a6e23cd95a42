"""The names by which the DAGs and the plugin find each other. Every Airflow process imports this."""

TAG, SERVING_TAG = "photomill", "photomill serving"
PREFIX, TAB = "/photomill", "photomill-report"
DECIDE, HOLD_PREFIX = "decide", "hold__"
# The XComs that hold why a task failed, for the Report tab, and its line for the run's note.
FAILURE, NOTE = "failure", "note"
# The entry of a DAG's `default_args` that tells the Report tab where it may read.
WORKDIR = "photomill_workdir"


def serving_dag_id(dag_id: str) -> str:
    return f"{dag_id}_serving"


def daily_dag_id(serving_id: str) -> str:
    return serving_id.removesuffix(serving_dag_id(""))
