"""The chain at 10,000 and 100,000 photos, with 1,000 classes and 365 days, and then one more day.

python benchmarks/scale.py PHOTOS [KEY=VALUE ...]
"""

import json
import shutil
import subprocess
import sys
import time
from datetime import date, timedelta
from pathlib import Path

import psutil
from photo_sets import dated_set

SCRATCH = Path("build/bench").resolve()
SIZES, CLASSES = (10_000, 100_000), 1_000
STEPS = ("convert", "split", "transform", "embed", "train", "export")
DAYS = [str(date(2026, 1, 1) + timedelta(number)) for number in range(365)]


def run(source: Path, day: str) -> str:
    """A row of the table. Memory is that of all the run's processes together."""
    arguments = ["run", f"--images={source}/{{date}}", f"--workdir={SCRATCH}/work", f"--date={day}", "--json"]
    command = [
        sys.executable,
        "-m",
        "photomill.pipeline",
        *arguments,
        *(f"--set={setting}" for setting in sys.argv[2:]),
    ]
    with (SCRATCH / "result.json").open("w+") as output:
        start, process, peak = time.perf_counter(), psutil.Popen(command, stdout=output), 0
        while process.poll() is None:
            try:
                peak = max(peak, sum(member.memory_info().rss for member in [process, *process.children(True)]))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.1)
        seconds = time.perf_counter() - start
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        result = json.load(output)
    photos, new = result["images"]["accepted"], result["images"]["new"]
    steps = " | ".join(f"{result['seconds'][step]:.1f}" for step in STEPS)
    return (
        f"| {photos:,} | {new:,} | {steps} | {seconds:.1f} | {1000 * seconds / new:.1f} | {peak / 1e9:.1f} | "
        f"{Path(result['report']).stat().st_size / 1e6:.1f} | {result['accuracy']:.1%} |"
    )


if __name__ == "__main__":
    sources = [dated_set(Path(sys.argv[1]), SCRATCH / f"days-{size}", size, CLASSES, DAYS) for size in SIZES]
    print(f"| Photos | New | {' | '.join(STEPS)} | All | ms/new | GB | Report MB | Accuracy |")
    print("|---" * 13 + "|")
    for source in sources:
        shutil.rmtree(SCRATCH / "work", ignore_errors=True)
        for day in DAYS[-2:]:
            print(run(source, day), flush=True)
