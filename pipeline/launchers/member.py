"""A process that was started only to make one step. `group.py` starts it, and gives it an attempt's folder."""

import pkgutil
import sys
import time
from dataclasses import asdict
from typing import NamedTuple

from ...components.core.runtime import frameworks, progress
from ...components.core.runtime.cluster import find_cluster
from ...components.core.runtime.devices import choose_backend
from ...components.core.runtime.errors import DamagedFile, PhotomillError, naming_a_full_disk
from ...components.core.runtime.progress import log
from ...components.core.store import formats, locations
from ..config import Config
from ..runs.facts import RunFacts
from ..runs.run import Run
from . import meeting
from .processes import error_of, run_as_program


class Assignment(NamedTuple):
    config: Config
    facts: RunFacts
    make: str
    output: str
    is_group: bool
    log_level: int

    def write(self, folder: str) -> None:
        plain = {"config": self.config.model_dump(mode="json"), "facts": asdict(self.facts)}
        formats.write_document(f"{folder}/assignment.json", self._asdict() | plain)

    @classmethod
    def read(cls, folder: str) -> "Assignment":
        fields = formats.read_document(f"{folder}/assignment.json")
        return cls(**fields | {"config": Config.model_validate(fields["config"]), "facts": RunFacts(**fields["facts"])})


def failure_in(attempt: str, code: int) -> PhotomillError:
    try:
        failure = formats.read_document(f"{attempt}/error.json")
    except FileNotFoundError:
        return error_of(code, f"A worker ended with status {code}.")
    return DamagedFile(*failure["damage"]) if failure["damage"] else error_of(code, failure["text"])


@frameworks.collecting_garbage_rarely()
def _work(attempt: str) -> None:
    config, facts, make, output, is_group, log_level = Assignment.read(locations.parent(attempt))
    place = find_cluster(config.train) if is_group else None
    log.setLevel(log_level)
    progress.shows_bars = not (place and place.rank)
    if is_group and choose_backend(config.train) == "jax":
        # Keras would import TensorFlow just because it is there, which could claim the GPU.
        sys.modules["tensorflow"] = None  # pyright: ignore[reportArgumentType]
    try:
        with naming_a_full_disk(), meeting.join(place, attempt) as cluster:
            if report := pkgutil.resolve_name(make)(Run(config, facts, cluster=cluster), output):
                formats.write_document(f"{attempt}/report.json", {"report": report.model_dump(), "ended": time.time()})
    except (PhotomillError, FileNotFoundError) as error:
        damage = DamagedFile.of(error).args if isinstance(error, DamagedFile | FileNotFoundError) else None
        formats.write_document(f"{attempt}/error.json", {"text": str(error), "damage": damage})
        raise SystemExit(getattr(error, "exit_code", 1)) from None


if __name__ == "__main__":
    run_as_program(lambda: _work(sys.argv[1]))
