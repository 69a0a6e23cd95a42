"""The folder in which the local Airflow keeps its DAG, its password, and each project's history."""

import contextlib
import fcntl
import json
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ...components.core.runtime.errors import InputError
from ...components.core.store.keys import digest
from ..config import Config

DAG_ID = "photomill"
DAG_FILE = "from photomill.pipeline.airflow.dag import build_dags\n\nbuild_dags({!r})\n"


class Home(NamedTuple):
    folder: Path
    history: Path
    """The database and the tasks' logs of one source and work directory, so that no run passes for another's."""
    password: str

    def environment(self, port: int) -> dict[str, str]:
        """Variables that win over any which point at another Airflow."""
        options = {
            "API__HOST": "127.0.0.1",
            "API__PORT": str(port),
            "API__BASE_URL": f"http://127.0.0.1:{port}",
            "CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{port}/execution/",
            "CORE__AUTH_MANAGER": "airflow.api_fastapi.auth.managers.simple.simple_auth_manager.SimpleAuthManager",
            "CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "False",
            "CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin",
            "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(self.folder / "passwords.json"),
            "CORE__DAGS_FOLDER": str(self.folder / "dags"),
            "CORE__EXECUTOR": "LocalExecutor",
            "CORE__PARALLELISM": "4",
            "CORE__LOAD_EXAMPLES": "False",
            # A backfill's runs stay queued while its DAG is paused.
            "CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{self.history}/airflow.db",
            "LOGGING__BASE_LOG_FOLDER": str(self.history / "logs"),
        }
        paths = {"AIRFLOW_HOME": str(self.folder), "AIRFLOW_CONFIG": str(self.folder / "airflow.cfg")}
        return paths | {f"AIRFLOW__{name}": value for name, value in options.items()}


@contextlib.contextmanager
def occupied(folder: Path, config: Config) -> Iterator[Home]:
    """Write the DAG and its config, and keep any other `photomill airflow` from replacing them."""
    passwords, config_file = folder / "passwords.json", folder / "dags" / f"{DAG_ID}.photomill.yaml"
    if folder.exists() and not passwords.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} holds other files. Give --home a new folder.")
    config_file.parent.mkdir(parents=True, exist_ok=True)
    # Airflow keeps its signing keys here too.
    folder.chmod(0o700)
    if not passwords.exists():
        passwords.touch(0o600)
        passwords.write_text(json.dumps({"admin": secrets.token_urlsafe(12)}))
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another Airflow is running in {folder}. Stop it, or choose another --home.") from None
        if (folder / "airflow.db").exists() and config_file.exists():
            _move_old_history(folder, yaml.safe_load(config_file.read_text()))
        settings = config.model_dump(mode="json", exclude_defaults=True) | {"workdir": config.workdir}
        config_file.write_text(yaml.safe_dump(settings))
        config_file.with_name("photomill_dags.py").write_text(DAG_FILE.format(str(config_file.parent)))
        yield Home(folder, _history(folder, settings), json.loads(passwords.read_text())["admin"])


def _history(folder: Path, settings: Mapping[str, Any]) -> Path:
    history = folder / "projects" / digest(settings.get("images"), settings.get("workdir"))[:12]
    history.mkdir(parents=True, exist_ok=True)
    return history


def _move_old_history(folder: Path, settings: Mapping[str, Any]) -> None:
    """Releases up to 0.2.0 kept one history, which is taken to be that of the last config."""
    for path in [*folder.glob("logs"), *folder.glob("airflow.db*")]:
        target = _history(folder, settings) / path.name
        if not target.exists():
            path.rename(target)
