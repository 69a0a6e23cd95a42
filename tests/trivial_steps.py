"""Steps that do next to nothing. `first` comes before `left` and `right`, and `last` after both."""

import os
import time
import uuid
from pathlib import Path

from photomill.components.core.data.reports import Report
from photomill.components.core.runtime.errors import DamagedFile, InputError
from photomill.components.core.store import storage
from photomill.components.core.store.keys import digest
from photomill.pipeline.runs.step import Step
from tests.chain import wait_for


class Made(Report):
    process: int


def report_of(name):
    return type(f"Made{name}", (Made,), {"step": name, "__module__": __name__})


REPORTS = {name: report_of(name) for name in ("first", "left", "right", "last")}


def make(run, output):
    """Files in the work directory ask for a fault, or for a meeting of `left` and `right`."""
    name, workdir = Path(output).parent.name, Path(run.config.workdir)
    if (workdir / "meet").exists() and name in ("left", "right"):
        (workdir / f"here-{name}").write_text(str(os.getpid()))
        wait_for(lambda: len(list(workdir.glob("here-*"))) == 2, 60)
    if (workdir / f"refuse-{name}").exists():
        raise InputError(f"{name} refuses.")
    if (workdir / f"hang-{name}").exists():
        time.sleep(600)
    if (fault := workdir / f"damage-{name}").exists():
        fault.unlink()
        raise DamagedFile(f"{run.output('first')}/made", "it has changed")
    storage.write(f"{output}/made", uuid.uuid4().bytes)
    return REPORTS[name](process=os.getpid())


def step(name, needs, inputs=lambda run: None, **more):
    def key(run):
        return digest(name, inputs(run), [run.key(need) for need in needs])

    return Step(REPORTS[name], needs=lambda config: needs, key=key, make=make, **more)


FIRST, LEFT = step("first", []), step("left", ["first"], lambda run: run.config.split.test)
RIGHT, LAST = step("right", ["first"]), step("last", ["left", "right"], defining=("made",))
PLAN = [[FIRST], [LEFT, RIGHT], [LAST]]
