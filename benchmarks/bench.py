"""Times Photomill beside its alternatives, and prints a table: `make bench PHOTOS=folder`.

Each side is a whole process. The sides take turns, and the figure is the median of the repeats.
"""

import argparse
import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from comparisons import COMPARISONS, Bench


def processor() -> str:
    info = Path("/proc/cpuinfo")
    return re.findall(r"model name\s*: (.*)|$", info.read_text())[0] if info.exists() else platform.processor()


def figure(seconds: Sequence[float]) -> str:
    spread = f" ({min(seconds):.3g} to {max(seconds):.3g})" if len(seconds) > 1 else ""
    return f"{median(seconds):.3g} s{spread}"


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos", type=Path, help="a folder of JPEGs per class")
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--only", nargs="+", choices=COMPARISONS, default=list(COMPARISONS))
options = parser.parse_args()

print(f"{processor()}, {os.cpu_count()} cores. Medians of {options.repeats}, with the range.\n")
print("| Work | Photomill | Beside | Its time | Times as fast |\n" + "|---" * 5 + "|", flush=True)
for name in options.only:
    for row in COMPARISONS[name](Bench(options.photos.resolve(), options.repeats)):
        beside = (
            [row.peer, figure(row.theirs), f"{median(row.theirs) / median(row.ours):.2f}"] if row.peer else [""] * 3
        )
        print("|", " | ".join([row.work, figure(row.ours), *beside]), "|", flush=True)
