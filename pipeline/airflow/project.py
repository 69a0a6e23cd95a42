"""One config file as its DAGs see it, and the `photomill` commands that their tasks start on it."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from ...components.core.runtime.errors import InputError
from ...components.core.sources.partitions import is_dated
from ..config import DEMO_SOURCE, Config, load_config
from ..demo import DEMO_DEFAULTS
from ..launchers.processes import CLEAN_UP_SECONDS, ERROR_PREFIX, child, error_of


class Project(NamedTuple):
    dag_id: str
    config: Config
    arguments: list[str]
    """What gives a command this config."""

    @classmethod
    def load(cls, dag_id: str, config_file: str | Path | None) -> Self:
        # A worker's current folder is nobody's choice, so the default work directory lies in Airflow's home.
        home = Path(os.environ.get("AIRFLOW_HOME", "~/airflow")).expanduser().resolve()
        defaults = {"workdir": f"{home}/photomill/{dag_id}", **({} if config_file else DEMO_DEFAULTS)}
        file = str(Path(config_file).resolve()) if config_file else None
        try:
            config = load_config(file, defaults=defaults)
            if not config.images:
                raise InputError("It needs `images`, the source of the photos.")
            config.airflow.check_schedule()
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
        demo = [f"--set={key}={value}" for key, value in defaults.items()]
        return cls(dag_id, config, ["--config", file, "--workdir", config.workdir] if file else demo)

    @property
    def has_days(self) -> bool:
        return self.config.images == DEMO_SOURCE or is_dated(self.config.images or "")

    def versions(self) -> list[dict[str, Any]]:
        """Oldest first."""
        return self.call("versions", "--on-engine")

    def call(self, name: str, *arguments: str) -> Any:
        """Start `photomill <name>` in a fresh process, and pass on its log and its result."""
        # -P: a module in the current folder must not shadow one of ours.
        command = [sys.executable, "-P", "-m", "photomill.pipeline", name, *self.arguments, "--json", *arguments]
        start = partial(child, command, {}, CLEAN_UP_SECONDS, stderr=subprocess.PIPE)
        with tempfile.TemporaryFile("w+") as output, start(stdout=output) as process:
            cause = last_line = ""
            for line in process.stderr or ():
                print(line, end="", flush=True)
                last_line = line.strip() or last_line
                cause = last_line.removeprefix(ERROR_PREFIX) if line.startswith(ERROR_PREFIX) else cause
            if code := process.wait():
                ending = f"photomill {name} ended with status {code}."
                raise error_of(code, cause or (f"{ending} Its last line was: {last_line}" if last_line else ending))
            output.seek(0)
            return json.load(output)
