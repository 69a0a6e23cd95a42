"""A real Airflow on this machine, reachable from this machine alone."""

import contextlib
import http.client
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import yaml

from ...components.core.runtime.errors import InputError, PhotomillError
from ...components.core.runtime.progress import log
from ..config import DEMO_SOURCE, Config
from ..demo import DAYS, FIRST_DAY
from ..launchers.processes import child

DAG_FILE = "from photomill.pipeline.airflow.dag import build_dags\n\nbuild_dags({!r})\n"
# Airflow's own command, made to end with us.
AIRFLOW = [
    *(sys.executable, "-P", "-c"),
    "from photomill.pipeline.launchers.processes import follow_parent; follow_parent();"
    "from airflow.__main__ import main; main()",
]
# `airflow standalone` would add a triggerer, which the DAG does not use, and log servers open to the network.
SERVICES = (["api-server"], ["scheduler", "--skip-serve-logs"], ["dag-processor"])
START_SECONDS, STOP_SECONDS = 300, 10


def serve(config: Config, home_folder: str, port: int) -> None:
    if not find_spec("airflow"):
        raise InputError("Airflow is not installed. Install Photomill with its `airflow` extra.")
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError as error:
            raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None
    # A shell that starts us in the background leaves SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    home = Path(home_folder).resolve()
    password = _prepare(home, config)
    environment, log_file = _environment(home, port), home / "airflow.log"

    log.info(f"Starting Airflow. Its log is {log_file}")
    with log_file.open("a") as output, contextlib.ExitStack() as stack:

        def start(arguments: list[str]) -> "subprocess.Popen[str]":
            return stack.enter_context(child([*AIRFLOW, *arguments], environment, stdout=output, stderr=output))

        if start(["db", "migrate"]).wait():
            raise PhotomillError(f"Airflow could not set up its database. See {log_file}")
        services = [start(arguments) for arguments in SERVICES]
        stack.callback(_stop, services)
        deadline, is_ready = time.monotonic() + START_SECONDS, False
        with contextlib.suppress(KeyboardInterrupt, SystemExit):
            while all(service.poll() is None for service in services) and (is_ready or time.monotonic() < deadline):
                if not is_ready and (is_ready := _has_dag(port, password)):
                    print(f"Airflow is ready at http://127.0.0.1:{port}/dags/photomill")
                    print(f"Log in as admin with the password {password}")
                    if config.images == DEMO_SOURCE:
                        print(f"The demo has photos for the {DAYS} days from {FIRST_DAY}; try a backfill of those.")
                    print("Press Ctrl-C to stop.", flush=True)
                time.sleep(0.5)
            raise PhotomillError(f"Airflow {'has stopped' if is_ready else 'did not start'}. See {log_file}")
        log.info("Stopping Airflow.")


def _prepare(home: Path, config: Config) -> str:
    """Write the DAG and its config, and return the password."""
    if home.exists() and any(home.iterdir()) and not (home / "passwords.json").exists():
        raise InputError(f"{home} holds other files. Give --home a new folder.")
    (home / "dags").mkdir(parents=True, exist_ok=True)
    # Airflow keeps its signing keys here too.
    home.chmod(0o700)
    passwords = home / "passwords.json"
    if not passwords.exists():
        passwords.touch(0o600)
        passwords.write_text(json.dumps({"admin": secrets.token_urlsafe(12)}))
    (home / "dags" / "photomill_dags.py").write_text(DAG_FILE.format(f"{home}/dags"))
    settings = config.model_dump(mode="json", exclude_defaults=True) | {"workdir": config.workdir}
    (home / "dags" / "photomill.photomill.yaml").write_text(yaml.safe_dump(settings))
    return json.loads(passwords.read_text())["admin"]


def _environment(home: Path, port: int) -> dict[str, str]:
    """Variables that win over any which point at another Airflow."""
    options = {
        "API__HOST": "127.0.0.1",
        "API__PORT": str(port),
        "API__BASE_URL": f"http://127.0.0.1:{port}",
        "CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{port}/execution/",
        "CORE__AUTH_MANAGER": "airflow.api_fastapi.auth.managers.simple.simple_auth_manager.SimpleAuthManager",
        "CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "False",
        "CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin",
        "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home / "passwords.json"),
        "CORE__DAGS_FOLDER": str(home / "dags"),
        "CORE__EXECUTOR": "LocalExecutor",
        "CORE__PARALLELISM": "4",
        "CORE__LOAD_EXAMPLES": "False",
        # A backfill's runs stay queued while its DAG is paused.
        "CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
        "DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{home}/airflow.db",
    }
    paths = {"AIRFLOW_HOME": str(home), "AIRFLOW_CONFIG": str(home / "airflow.cfg")}
    return paths | {f"AIRFLOW__{name}": value for name, value in options.items()}


def _has_dag(port: int, password: str) -> bool:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as api:
        try:
            login = json.dumps({"username": "admin", "password": password})
            api.request("POST", "/auth/token", login, {"Content-Type": "application/json"})
            token = json.load(api.getresponse())["access_token"]
            api.request("GET", "/api/v2/dags/photomill", headers={"Authorization": f"Bearer {token}"})
            return api.getresponse().status == 200
        except (OSError, ValueError, KeyError, http.client.HTTPException):
            return False


def _stop(services: "list[subprocess.Popen[str]]") -> None:
    """Ask first. Whatever is left afterwards is killed with its group."""
    for service in services:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(service.pid, signal.SIGTERM)
    deadline = time.monotonic() + STOP_SECONDS
    while time.monotonic() < deadline and any(service.poll() is None for service in services):
        time.sleep(0.1)
