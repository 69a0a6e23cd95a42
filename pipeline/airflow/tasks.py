"""What an Airflow task does: start `photomill <step>` in a fresh process and pass on its log and result."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from typing import Any

from ...components.errors import InputError, PhotomillError
from ..processes import child, photomill_command


def run_step(arguments: Sequence[str]) -> dict[str, Any]:
    with (
        tempfile.TemporaryFile("w+") as output,
        child(photomill_command([*arguments, "--json"]), {}, stdout=output, stderr=subprocess.PIPE) as process,
    ):
        cause = ""
        for line in process.stderr or ():
            print(line, end="", flush=True)
            cause = line.removeprefix("Error: ").strip() if line.startswith("Error: ") else cause
        if code := process.wait():
            kind = InputError if code == InputError.exit_code else PhotomillError
            raise kind(cause or f"photomill {arguments[0]} ended with status {code}.")
        output.seek(0)
        return json.load(output)
