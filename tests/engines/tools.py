"""Programs that the tests need besides Python's packages."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from photomill.components.core.store.keys import digest
from photomill.pipeline.launchers.processes import child

BUILD = Path(__file__).parents[2] / "build"


def program(name):
    """From `make tools`, or else from the PATH."""
    found = shutil.which(name, path=f"{BUILD}/tools/bin:{os.environ['PATH']}")
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed; see `make tools`")
    return found


def jars_of(name):
    """A folder with every jar that `<name>/pom.xml` needs."""
    pom = Path(__file__).parent / name / "pom.xml"
    jars = BUILD / f"{name}-{digest(pom.read_text())}"
    if not jars.exists():
        command = [program("mvn"), "--quiet", "--batch-mode", "--file", pom, "dependency:copy-dependencies"]
        subprocess.run([*command, f"-DoutputDirectory={jars}.partial"], check=True)
        Path(f"{jars}.partial").rename(jars)
    return jars


@contextlib.contextmanager
def server(command, folder, name, environment=None):
    """Runs until the block ends, in a folder of its own. Its output goes to `<name>.log`."""
    (folder / name).mkdir(exist_ok=True)
    with (
        (folder / f"{name}.log").open("w") as log,
        child([*map(str, command)], environment or {}, cwd=folder / name, stdout=log, stderr=log) as process,
    ):
        yield process
