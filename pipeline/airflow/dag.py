"""Builds the DAGs of a config file: the daily one, and its serving DAG. Parsing reads that file and nothing else."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Any, cast

import pendulum
from airflow.sdk import DAG, CronDataIntervalTimetable, get_current_context, task

from ...components.core.runtime.errors import InputError
from ...components.core.store.keys import digest
from ..launchers.settings import TRAINING
from ..runs.run import serving_of
from ..step_names import PURPOSES
from ..steps import STEPS, waves
from . import serving_dag, trigger_form
from .announcements import announcing
from .names import DECIDE, SERVING_TAG, TAG, WORKDIR, serving_dag_id
from .notes import explaining_failure
from .project import Project
from .step_task import run_step
from .timetable import PhotoDays

SUFFIX = ".photomill.yaml"
NOT_IN_AN_ID = re.compile(r"[^\w.-]+|\.\.+")
DOCS = """### Photomill

Trains a classifier on the labelled photos in `{images}`, checks it, and publishes it to `{serving}` if the gate passes.
Open a run's **Report** tab for its verdict.

- A run whose model is held back fails, and the DAG `{serving_dag}` asks whether to promote it. Roll back there too.
- A scheduled or backfill run uses the photos up to the day in its id. Days can run in any order or together.
- A manual run uses its `date` parameter, else its logical date, else all photos.
- A run keeps the photos and settings that `convert` found. Clear `convert` to take in new ones. Work is reused.
"""


def build_dags(folder: str | Path, **options: Any) -> list[DAG]:
    """`build_dag` for each `<dag id>.photomill.yaml` in `folder`, or for the demo data if there is no such file."""
    # Editors and archivers leave hidden copies beside a file.
    files = {file.name.removesuffix(SUFFIX): file for file in sorted(Path(folder).glob(f"[!.]*{SUFFIX}"))}
    dags = []
    for name, file in files.items():
        try:
            if owner := next((other for other in files if serving_dag_id(other) == name), None):
                raise InputError(f"{file}: The id {name} belongs to the serving DAG of {owner}. Rename the file.")
            dags.append(build_dag(name, file, **options))
        except Exception as error:
            # An import error would take every other config's DAGs down too.
            message = str(error) if isinstance(error, InputError) else f"{file}: {error}"
            is_free = not NOT_IN_AN_ID.search(name) and name not in map(serving_dag_id, files)
            dag_id = name if is_free else f"{NOT_IN_AN_ID.sub('_', name)[:200]}_{digest(name)[:6]}"
            dags.append(_failing_dag(dag_id, message, options))
    return dags or [build_dag("photomill", None, **options)]


def build_dag(dag_id: str, config_file: str | Path | None, **options: Any) -> DAG:
    """Register the daily DAG and its serving DAG, and return the first.

    Both get `options`, which are arguments of `DAG` such as `default_args`, `on_failure_callback` and `access_control`.
    """
    if NOT_IN_AN_ID.search(dag_id):
        rule = "which takes only letters, digits, dashes, underscores and single dots"
        raise InputError(f"{config_file}: {dag_id!r} cannot be a DAG's id, {rule}. Rename or delete the file.")
    project = Project.load(dag_id, config_file)
    dags = _daily_dag(project, options), _serving_dag(project, options)
    for dag in dags:
        dag.validate()
    for dag in dags:
        _register(dag)
    return dags[0]


def _daily_dag(project: Project, options: dict[str, Any]) -> DAG:
    config, settings = project.config, project.config.airflow
    places = {"images": config.images, "serving": serving_of(config).location}
    places = {name: str(place).replace("`", "'") for name, place in places.items()}
    timetable = cast(Any, PhotoDays) if project.has_days else CronDataIntervalTimetable
    defaults = {"retries": settings.retries, "retry_delay": timedelta(minutes=1), WORKDIR: config.workdir}

    def execute(step: str) -> dict[str, Any]:
        return run_step(project, step)

    with _unregistered(
        project.dag_id,
        TAG,
        defaults | {"execution_timeout": timedelta(minutes=settings.timeout_minutes)},
        options,
        description="Labelled photos to a checked, published classifier.",
        doc_md=DOCS.format(serving_dag=serving_dag_id(project.dag_id), **places),
        schedule=timetable(settings.schedule, settings.timezone) if settings.schedule else None,
        # Airflow lets a run before the start date succeed without doing anything.
        start_date=pendulum.datetime(2000, 1, 1, tz=settings.timezone),
        params=trigger_form.fields(settings.timezone),
    ) as dag:
        # A backfill ignores `max_active_runs`, but not this limit. `publish` has it so that no event is emitted twice.
        more: dict[str, Any] = {step: {"max_active_tis_per_dag": 1} for step in (*TRAINING, "publish")}
        more["publish"] |= announcing(project)
        tasks = {}
        for name in (step.name for wave in waves("publish", config) for step in wave):
            as_task = task(task_id=name, doc_md=PURPOSES[name], multiple_outputs=False, **more.get(name, {}))
            tasks[name] = as_task(execute)(name)
            tasks[name].set_upstream([tasks[need] for need in STEPS[name].needs(config)])
        purpose = "After a hold, ask in the serving DAG whether to promote the model."
        request = serving_dag.RequestApproval(task_id="request_approval", doc_md=purpose, project=project)
        # A teardown runs after a failure too, and the run's state stays that of `publish`.
        request.as_teardown().set_upstream(tasks["publish"])
    return dag


def _serving_dag(project: Project, options: dict[str, Any]) -> DAG:
    def decide() -> dict[str, Any] | None:
        return serving_dag.decide(project)

    with _unregistered(
        serving_dag_id(project.dag_id),
        SERVING_TAG,
        {"execution_timeout": timedelta(minutes=project.config.airflow.timeout_minutes)},
        options,
        description=f"Promote a model of {project.dag_id}, or roll one back.",
        doc_md=serving_dag.DOCS.format(dag_id=project.dag_id),
        schedule=None,
        is_paused_upon_creation=False,
        # A question that waits is an active run, and must not keep a rollback waiting.
        max_active_runs=1000,
        params=serving_dag.fields(project.dag_id),
    ) as dag:
        task(task_id=DECIDE, retries=0, multiple_outputs=False, **announcing(project))(decide)()
    return dag


def _failing_dag(dag_id: str, message: str, options: dict[str, Any]) -> DAG:
    """Stands in for the DAGs of a config that is wrong."""

    def check_config() -> None:
        with explaining_failure(get_current_context()):
            raise InputError(message)

    daily, start = CronDataIntervalTimetable("0 0 * * *", "UTC"), pendulum.datetime(2000, 1, 1)
    with _unregistered(dag_id, TAG, {}, options, description=message, schedule=daily, start_date=start) as dag:
        task(check_config)()
    _register(dag)
    return dag


def _unregistered(dag_id: str, tag: str, defaults: dict[str, Any], options: dict[str, Any], **own: Any) -> DAG:
    """Airflow would register a DAG even if building it failed halfway."""
    merged = {"tags": {tag, *options.get("tags", ())}, "default_args": defaults | options.get("default_args", {})}
    return DAG(dag_id, catchup=False, auto_register=False, **own, **(options | merged))


def _register(dag: DAG) -> None:
    """Airflow registers a DAG as a `with` block on it ends."""
    dag.auto_register = True
    with dag:
        pass
