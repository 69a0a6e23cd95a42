"""Builds an Airflow DAG from a config file. Parsing reads that file and nothing else."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import pendulum
from airflow.sdk import DAG, Asset, AssetAlias, CronDataIntervalTimetable, Param, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException

from ...components.core.data.reports import RunResult
from ...components.core.models.catalog import BACKBONES
from ...components.core.runtime.errors import InputError
from ...components.core.sources.partitions import is_dated
from ..config import DEMO_SOURCE, Config, load_config
from ..demo import DEMO_DEFAULTS
from ..launchers.processes import CLEAN_UP_SECONDS, ERROR_PREFIX, child, error_of
from ..launchers.settings import TRAINING
from ..runs.run import serving_of
from ..step_names import PURPOSES
from ..steps import STEPS, waves
from .dag_runs import day_of_run, name_of_try

SUFFIX = ".photomill.yaml"
# Trigger form fields that override a setting. None is free text, so the right to trigger is no right to run code.
OVERRIDES = {"backbone": "model.backbone", "mode": "train.mode", "epochs": "train.epochs", "workers": "train.workers"}
AS_CONFIGURED = "as configured"
DOCS = """### Photomill

Trains a classifier on the labelled photos in `{images}`, checks it, and publishes it to `{serving}` if the gate passes.
Open a run's **Report** tab for its verdict.

- A scheduled or backfill run for a day uses the photos up to that day. Days can run in any order or together.
- A manual run uses its `date` parameter, else its logical date, else all photos.
- A run keeps the photos and settings that `convert` found. Clear `convert` to take in new ones. Work is reused.
"""


def build_dags(folder: str | Path) -> list[DAG]:
    """One DAG per `<dag id>.photomill.yaml` in `folder`, or one on the demo data if there is no such file."""
    dags = []
    for file in sorted(Path(folder).glob(f"*{SUFFIX}")):
        dag_id = file.name.removesuffix(SUFFIX)
        try:
            dags.append(build_dag(dag_id, file))
        except InputError as error:
            dags.append(_failing_dag(dag_id, str(error)))
    return dags or [build_dag("photomill", None)]


def _failing_dag(dag_id: str, message: str) -> DAG:
    """Stands in for a DAG whose config is wrong. An import error would take the other DAGs down with it."""

    def check_config() -> None:
        raise AirflowFailException(message)

    daily, start = CronDataIntervalTimetable("0 0 * * *", "UTC"), pendulum.datetime(2000, 1, 1)
    with DAG(dag_id, description=message, schedule=daily, start_date=start, catchup=False) as dag:
        task(check_config)()
    return dag


def build_dag(dag_id: str, config_file: str | Path | None) -> DAG:
    # A worker's current folder is nobody's choice, so the default work directory lies in Airflow's home.
    home = Path(os.environ.get("AIRFLOW_HOME", "~/airflow")).expanduser().resolve()
    defaults = {"workdir": f"{home}/photomill/{dag_id}", **({} if config_file else DEMO_DEFAULTS)}
    file = str(Path(config_file).resolve()) if config_file else None
    try:
        config = load_config(file, defaults=defaults)
        if not config.images:
            raise InputError("It needs `images`, the source of the photos.")
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    demo = [f"--set={key}={value}" for key, value in defaults.items()]
    arguments = ["--config", file, "--workdir", config.workdir] if file else demo
    settings, serving = config.airflow, serving_of(config).location
    published = AssetAlias(f"{dag_id}_published")

    def execute(step: str) -> dict[str, Any]:
        context: Any = get_current_context()
        try:
            result = _run_step([step, f"--run-id={_run_name(context, step)}", *arguments, *_options(context, config)])
        except InputError as error:
            raise AirflowFailException(str(error)) from None
        if result.get("published"):
            extra = {key: result.get(key) for key in ("version", "accuracy", "date", "serving_dir")}
            # A cleared task gives its verdict again, and that is no news.
            if not any(event.extra == extra for event in context["inlet_events"][published]):
                context["outlet_events"][published].add(Asset(f"{dag_id}_model"), extra=extra)
        return {key: value for key, value in result.items() if key != "classes"}

    with DAG(
        dag_id,
        description="Labelled photos to a checked, published classifier.",
        doc_md=DOCS.format(images=str(config.images).replace("`", "'"), serving=serving.replace("`", "'")),
        schedule=CronDataIntervalTimetable(settings.schedule, settings.timezone) if settings.schedule else None,
        # Airflow lets a run before the start date succeed without doing anything.
        start_date=pendulum.datetime(2000, 1, 1, tz=settings.timezone),
        catchup=False,
        params=_params(),
        tags={"photomill"},
        default_args={
            "retries": settings.retries,
            "retry_delay": timedelta(minutes=1),
            "execution_timeout": timedelta(minutes=settings.timeout_minutes),
        },
    ) as dag:
        # A backfill ignores `max_active_runs`, but not this limit.
        options: dict[str, Any] = {step: {"max_active_tis_per_dag": 1} for step in TRAINING}
        options["publish"] = {"inlets": [published], "outlets": [published]}
        tasks = {}
        for name in (step.name for wave in waves("publish", config) for step in wave):
            as_task = task(task_id=name, doc_md=PURPOSES[name], multiple_outputs=False, **options.get(name, {}))
            tasks[name] = as_task(execute)(name)
            tasks[name].set_upstream([tasks[need] for need in STEPS[name].needs(config)])
    return dag


def _params() -> Any:
    optional = partial(Param, None, description="Leave empty to follow the config.")
    choice = partial(Param, AS_CONFIGURED, type="string")
    day_help = "For manual runs. Leave empty to follow the logical date."
    return {
        "date": optional(type=["null", "string"], title="Photos up to", description=day_help, format="date"),
        "backbone": choice(title="Backbone", enum=[AS_CONFIGURED, *BACKBONES]),
        "mode": choice(title="Mode", enum=[AS_CONFIGURED, "frozen", "fine_tune", "scratch"]),
        "epochs": optional(type=["null", "integer"], title="Epochs", minimum=1),
        "workers": optional(type=["null", "integer"], title="Workers", minimum=1, maximum=64),
    }


def _run_name(context: Any, step: str) -> str:
    run, this_try = context["dag_run"], context["ti"]
    if step == "convert":
        return name_of_try(run.dag_id, run.run_id, str(this_try.id))
    if converted := this_try.xcom_pull("convert"):
        return converted["run"]
    return f"{run.dag_id}-{run.run_id}"


def _options(context: Any, config: Config) -> list[str]:
    run, params = context["dag_run"], context["params"]
    dated = config.images == DEMO_SOURCE or is_dated(config.images or "")
    day = day_of_run(run, params["date"], config.airflow.timezone, dated)
    chosen = [name for name in OVERRIDES if params[name] not in (None, AS_CONFIGURED)]
    options = [f"--set={OVERRIDES[name]}={params[name]}" for name in chosen]
    return [f"--date={day}", *options] if day else options


def _run_step(arguments: Sequence[str]) -> RunResult:
    """What a task does: start `photomill <step>` in a fresh process, and pass on its log and result."""
    # -P: a module in the current folder must not shadow one of ours.
    command = [sys.executable, "-P", "-m", "photomill.pipeline", *arguments, "--json"]
    start = partial(child, command, {}, CLEAN_UP_SECONDS, stderr=subprocess.PIPE)
    with tempfile.TemporaryFile("w+") as output, start(stdout=output) as process:
        cause = ""
        for line in process.stderr or ():
            print(line, end="", flush=True)
            cause = line.removeprefix(ERROR_PREFIX).strip() if line.startswith(ERROR_PREFIX) else cause
        if code := process.wait():
            raise error_of(code, cause or f"photomill {arguments[0]} ended with status {code}.")
        output.seek(0)
        return json.load(output)
