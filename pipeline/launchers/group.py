"""Makes a step in other processes: one beside this process, or the training workers, who restart when one dies.

They meet through a folder: `assignment.json` says what to do, and each attempt has a subfolder for its answer.
"""

import os
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from ...components.core.data.reports import Report
from ...components.core.runtime.cluster import CONTAINED, HOST, RANK, SIZE, find_cluster, roles
from ...components.core.runtime.devices import choose_backend
from ...components.core.runtime.parallel import cores, thread_limits
from ...components.core.runtime.progress import log
from ...components.core.settings import TrainSettings
from ...components.core.store import file_systems, formats
from ..config import Config
from ..runs.run import Run
from ..runs.step import Step
from . import member
from .processes import child, first_failure, with_retries


def is_wanted(settings: TrainSettings) -> bool:
    """JAX gets a process of its own even as one worker, since this one may load Keras on TensorFlow."""
    is_many = find_cluster(settings) or settings.workers > 1 or settings.parameter_servers
    return bool(is_many) or choose_backend(settings) == "jax"


def has_room_beside(config: Config) -> bool:
    return cores() > 1 and all(map(file_systems.is_open_to_children, [config.workdir, config.model.weights or ""]))


@contextmanager
def started(run: Run, step: Step, output: str, is_group: bool) -> Iterator[Callable[[], tuple[Report, float]]]:
    """Yields a function that waits for the report, and gives the seconds that the processes took."""
    folder, start = f"{output}/launches/{uuid.uuid4().hex[:12]}", time.time()
    make = f"{step.make.__module__}:{step.make.__name__}"
    member.Assignment(run.config, run.facts, make, output, is_group, log.getEffectiveLevel()).write(folder)
    if is_group:
        run.call_ranks(folder)
    with supervised(folder, run.config.train if is_group else None) as wait:

        def report() -> tuple[Report, float]:
            answer = formats.read_document(f"{wait()}/report.json")
            return step.report.model_validate(answer["report"]), answer["ended"] - start

        yield report


@contextmanager
def supervised(folder: str, workers: TrainSettings | None) -> Iterator[Callable[[], str]]:
    """Yields a function that waits for an attempt to succeed, and gives that attempt's folder."""
    with ExitStack() as running:

        def start(number: int) -> "list[subprocess.Popen[str]]":
            command = [sys.executable, "-P", "-m", member.__name__, f"{folder}/{number}"]
            # A user's own model may lie wherever this program finds its modules.
            path = {"PYTHONPATH": os.pathsep.join(sys.path)}
            return [running.enter_context(child(command, path | own, stdout=2)) for own in _environments(workers)]

        def attempt(number: int) -> str:
            processes = start(number) if number else first
            while not any(codes := [process.poll() for process in processes]) and None in codes:
                time.sleep(0.05)
            running.close()
            if code := first_failure(codes):
                raise member.failure_in(f"{folder}/{number}", code)
            return f"{folder}/{number}"

        first = start(0)
        yield partial(with_retries, attempt, workers.retries if workers and CONTAINED not in os.environ else 0)


def _environments(workers: TrainSettings | None) -> list[dict[str, str]]:
    """One per process to start. Under mpirun, Slurm or TF_CONFIG, each rank starts only its own."""
    if workers is None or find_cluster(workers):
        return [{}]
    size = len(roles(workers.workers, workers.parameter_servers))
    shared = {SIZE: str(size), HOST: "127.0.0.1", **thread_limits(max(1, cores() // workers.workers))}
    return [shared | {RANK: str(rank)} for rank in range(size)]
