"""What an Airflow task does: start `photomill <step>` in a fresh process and pass on its log and result."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from functools import partial

from ...components.core.data.reports import RunResult
from ..launchers.processes import CLEAN_UP_SECONDS, ERROR_PREFIX, child, error_of, photomill_command


def run_step(arguments: Sequence[str]) -> RunResult:
    start = partial(child, photomill_command([*arguments, "--json"]), {}, CLEAN_UP_SECONDS, stderr=subprocess.PIPE)
    with tempfile.TemporaryFile("w+") as output, start(stdout=output) as process:
        cause = ""
        for line in process.stderr or ():
            print(line, end="", flush=True)
            cause = line.removeprefix(ERROR_PREFIX).strip() if line.startswith(ERROR_PREFIX) else cause
        if code := process.wait():
            raise error_of(code, cause or f"photomill {arguments[0]} ended with status {code}.")
        output.seek(0)
        return json.load(output)
