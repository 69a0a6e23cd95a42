"""A real Airflow on this machine, reachable from this machine alone."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...components.core.runtime.errors import InputError, PhotomillError
from ...components.core.runtime.progress import log
from ...components.core.sources.partitions import find_partitions, is_dated
from ...components.core.store import storage
from ..config import DEMO_SOURCE, Config
from ..demo import DAYS, FIRST_DAY
from ..launchers.processes import child
from .local_home import DAG_ID, Home, occupied

# Airflow's own command, made to end with us.
AIRFLOW = [
    *(sys.executable, "-P", "-c"),
    "from photomill.pipeline.launchers.processes import follow_parent; follow_parent();"
    "from airflow.__main__ import main; main()",
]
# `airflow standalone` would add log servers that are open to the network. The DAGs defer nothing, but the dashboard
# shows a missing triggerer as a fault.
SERVICES = (["api-server"], ["scheduler", "--skip-serve-logs"], ["dag-processor"], ["triggerer", "--skip-serve-logs"])
START_SECONDS, STOP_SECONDS = 300, 10


def serve(config: Config, home_folder: str, port: int) -> None:
    if not find_spec("airflow"):
        raise InputError("Airflow is not installed. Install Photomill with its `airflow` extra.")
    config.airflow.check_schedule()
    _check_source(config)
    _check_port(port)
    # A shell that starts us in the background leaves SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with contextlib.ExitStack() as stack:
        home = stack.enter_context(occupied(Path(home_folder).resolve(), config))
        log_file, has_history = home.folder / "airflow.log", (home.history / "logs" / f"dag_id={DAG_ID}").exists()
        output = stack.enter_context(log_file.open("a"))
        log.info(f"Starting Airflow. Its log is {log_file}")

        def start(arguments: list[str]) -> "subprocess.Popen[str]":
            command = [*AIRFLOW, *arguments]
            return stack.enter_context(child(command, home.environment(port), stdout=output, stderr=output))

        if start(["db", "migrate"]).wait():
            raise PhotomillError(f"Airflow could not set up its database. See {log_file}")
        services = {arguments[0]: start(arguments) for arguments in SERVICES}
        stack.callback(_stop, list(services.values()))
        started, deadline, is_ready = datetime.now(UTC), time.monotonic() + START_SECONDS, False
        with contextlib.suppress(KeyboardInterrupt, SystemExit):
            while not (ended := [name for name, service in services.items() if service.poll() is not None]):
                if not is_ready and (is_ready := _is_ready(port, home.password, started)):
                    _greet(config, home, port, has_history)
                if not is_ready and time.monotonic() > deadline:
                    raise PhotomillError(f"Airflow did not start in {START_SECONDS} seconds. See {log_file}")
                time.sleep(0.5)
            raise PhotomillError(f"Airflow's {ended[0]} has stopped. See {log_file}")
        log.info("Stopping Airflow.")


def _check_source(config: Config) -> None:
    source = config.images or ""
    # An engine's paths need not exist on this machine.
    if source == DEMO_SOURCE or "convert" in config.launch.remote_steps:
        return
    if is_dated(source):
        find_partitions(source)
    elif not storage.exists(source):
        raise InputError(f"{source} does not exist.")


def _check_port(port: int) -> None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError as error:
            raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None


def _greet(config: Config, home: Home, port: int, has_history: bool) -> None:
    print(f"Airflow is ready at http://127.0.0.1:{port}/dags/{DAG_ID}")
    print(f"Log in as admin with the password {home.password}")
    if config.images == DEMO_SOURCE:
        print(f"The demo has photos for the {DAYS} days from {FIRST_DAY}; try a backfill of those.")
    if has_history:
        print("The earlier runs on these photos are kept, and are not repeated. Choose Trigger to run again now.")
    print("Press Ctrl-C to stop.", flush=True)


def _is_ready(port: int, password: str, since: datetime) -> bool:
    """Whether every service runs and the DAG file has been read `since`. Raises `InputError` if it was refused."""
    paths = ("importErrors", f"dags/{DAG_ID}", "monitor/health")
    try:
        errors, dag, health = _ask(port, password, paths)
    except (OSError, ValueError, KeyError, http.client.HTTPException):
        return False

    def is_recent(moment: str | None) -> bool:
        return bool(moment and datetime.fromisoformat(moment) > since)

    for error in errors.get("import_errors", ()):
        if is_recent(error["timestamp"]):
            raise InputError(f"Airflow cannot load the DAG. {error['stack_trace'].strip().splitlines()[-1]}")
    if not is_recent(dag.get("last_parsed_time")):
        return False
    # The DAG that stands in for a wrong config describes itself with the file and the fault.
    if ".photomill.yaml: " in dag["description"]:
        raise InputError(f"Airflow cannot load the DAG. {dag['description']}")
    return all(service["status"] == "healthy" for service in health.values())


def _ask(port: int, password: str, paths: Sequence[str]) -> list[Any]:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as api:
        login = json.dumps({"username": "admin", "password": password})
        api.request("POST", "/auth/token", login, {"Content-Type": "application/json"})
        headers = {"Authorization": f"Bearer {json.load(api.getresponse())['access_token']}"}
        answers = []
        for path in paths:
            api.request("GET", f"/api/v2/{path}", headers=headers)
            answers.append(json.load(api.getresponse()))
        return answers


def _stop(services: "list[subprocess.Popen[str]]") -> None:
    """Ask first. Whatever is left afterwards is killed with its group."""
    for service in services:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(service.pid, signal.SIGTERM)
    deadline = time.monotonic() + STOP_SECONDS
    while time.monotonic() < deadline and any(service.poll() is None for service in services):
        time.sleep(0.1)
