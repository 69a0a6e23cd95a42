"""A 10-day backfill in one work directory, beside the same ten dates each run from nothing.

python benchmarks/backfill.py PHOTOS [KEY=VALUE ...]
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from photomill.components import formats
from photomill.components.models.trained import unpack_ids
from photomill.pipeline.processes import photomill_command

DAYS = [f"2026-03-{day:02}" for day in range(1, 11)]


def timed_run(scratch: str, workdir: str, day: str) -> tuple[float, dict]:
    arguments = [
        "run",
        f"--images={scratch}/photos/{{date}}",
        f"--workdir={scratch}/{workdir}",
        f"--date={day}",
        "--json",
    ]
    start = time.perf_counter()
    command = photomill_command([*arguments, *(f"--set={setting}" for setting in sys.argv[2:])])
    output = subprocess.run(command, capture_output=True, check=True).stdout
    return time.perf_counter() - start, json.loads(output)


with tempfile.TemporaryDirectory() as scratch:
    for number, file in enumerate(sorted(Path(sys.argv[1]).glob("*/*.jpg"))):
        folder = Path(scratch, "photos", DAYS[number % len(DAYS)], file.parent.name)
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / file.name)
    totals = Counter()
    for day in DAYS:
        for name, workdir in (("backfill", "shared"), ("cold", day)):
            seconds, result = timed_run(scratch, workdir, day)
            totals.update({f"{name} seconds": seconds, f"{name} embedded": result["embedded"]})
            print(f"{day} {name}: {seconds:.1f} s,", *(result[key] for key in ("embedded", "outcome")), flush=True)
    segments = Path(scratch, "shared").glob("embeddings/*/*.npz")
    stored = Counter(
        identity for segment in segments for identity in unpack_ids(formats.read_arrays(str(segment))["ids"])
    )
    print({name: round(value) for name, value in totals.items()})
    print(f"The backfill stored embeddings of {len(stored):,} photos, at most {max(stored.values())} of each.")
