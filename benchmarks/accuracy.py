"""Prints the accuracy, the mean recall and the time of a first run on each set: `make bench-accuracy SETS='a b'`.

A set is any source. One that has a test split of its own is scored on that. On any other, Photomill's figures come from
cross-validation, and AutoGluon's from the test split that Photomill made.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

CONTENDERS = ("standard", "thorough", "autogluon")
AUTOGLUON = [".venv-autogluon/bin/python", str(Path(__file__).with_name("peers") / "fit_autogluon.py")]


class Figures(NamedTuple):
    accuracy: float
    recall: float
    seconds: float

    def __str__(self) -> str:
        return f"{100 * self.accuracy:.1f} / {100 * self.recall:.1f} in {self.seconds:,.0f} s"


def timed(command: list[str]) -> tuple[Any, Figures]:
    """The JSON that a command ends with, and the figures in it."""
    start, done = time.perf_counter(), subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr[-3000:]}")
    result = json.loads("{" + f"\n{done.stdout}".rpartition("\n{")[2])
    return result, Figures(result["accuracy"], result["balanced_accuracy"], time.perf_counter() - start)


def photomill(source: str, workdir: str, *settings: str) -> list[str]:
    command = [sys.executable, "-m", "photomill.pipeline", "export", f"--images={source}", f"--workdir={workdir}"]
    return [*command, "--json", *(f"--set={setting}" for setting in settings)]


def measure(contender: str, source: str, folder: str, settings: list[str]) -> Figures:
    if contender != "autogluon":
        effort = [] if contender == "standard" else [f"train.effort={contender}"]
        return timed(photomill(source, f"{folder}/{contender}", *effort, *settings))[1]
    # AutoGluon gets the very photos that Photomill fitted on and scored.
    result, _ = timed(photomill(source, f"{folder}/standard", *settings))
    return timed([*AUTOGLUON, result["predictions"]])[1]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sets", nargs="+")
parser.add_argument("--only", action="append", choices=CONTENDERS, help="default: all three")
parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for Photomill's runs")
parser.add_argument("--keep", metavar="DIR", help="keep the work directories here, so that a later call reuses them")
options = parser.parse_args()
contenders = [name for name in CONTENDERS if name in (options.only or CONTENDERS)]

print("| Accuracy / mean recall, in % |", " | ".join(contenders), "|\n" + "|---" * (1 + len(contenders)) + "|")
rows = []
for source in options.sets:
    with tempfile.TemporaryDirectory() as scratch:
        folder = f"{options.keep or scratch}/{Path(source).stem}"
        rows.append([measure(contender, source, folder, options.set) for contender in contenders])
    print(f"| {Path(source).stem} |", " | ".join(map(str, rows[-1])), "|", flush=True)
means = [Figures(*map(mean, zip(*column, strict=True))) for column in zip(*rows, strict=True)]
print("| Mean |", " | ".join(map(str, means)), "|")
