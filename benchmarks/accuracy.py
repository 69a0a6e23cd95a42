"""Prints the accuracy, the mean recall and the time of a first run on each set: `make bench-accuracy SETS='a b'`.

A set is any source. One that has a test split of its own is scored on that, and any other by cross-validation.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

from photomill.components.core.data.reports import RunResult, basis_text


def first_run(source: str, workdir: str, settings: list[str]) -> tuple[RunResult, float]:
    """The result of a run up to the export, and the seconds that its process took."""
    command = [sys.executable, "-m", "photomill.pipeline", "export", f"--images={source}", f"--workdir={workdir}"]
    command += ["--json", *(f"--set={setting}" for setting in settings)]
    start, done = time.perf_counter(), subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{source} failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout), time.perf_counter() - start


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sets", nargs="+")
parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for every run")
parser.add_argument("--keep", metavar="DIR", help="keep the work directories here, so that a later call reuses them")
options = parser.parse_args()

print("| Set | Accuracy | Mean recall | Measured | Seconds | Of which `train` |\n" + "|---" * 6 + "|", flush=True)
figures = []
for source in options.sets:
    with tempfile.TemporaryDirectory() as scratch:
        result, seconds = first_run(source, f"{options.keep or scratch}/{Path(source).stem}", options.set)
    figures.append((result["accuracy"], result["balanced_accuracy"]))
    cells = [
        Path(source).stem,
        *(f"{share:.1%}" for share in figures[-1]),
        basis_text(result["basis"], result["scored"]),
    ]
    print("|", " | ".join([*cells, f"{seconds:.0f}", f"{result['seconds']['train']:.1f}"]), "|", flush=True)
print("| Mean |", " | ".join(f"{mean(column):.1%}" for column in zip(*figures, strict=True)), "| | | |")
