"""Starts the members of a training group as processes on this machine."""

import contextlib
import time
from collections.abc import Mapping, Sequence

from ...components.core.runtime import cluster
from ...components.core.runtime.parallel import cores, thread_limits
from .outcome import first_failure
from .processes import child, photomill_command


def run_group(arguments: Sequence[str], members: int, trainers: int, environment: Mapping[str, str]) -> int:
    shared = {
        **environment,
        cluster.SIZE: str(members),
        cluster.HOST: "127.0.0.1",
        **thread_limits(max(1, cores() // trainers)),
    }
    return run_here(arguments, [{**shared, cluster.RANK: str(rank)} for rank in range(members)])


def run_here(arguments: Sequence[str], environments: Sequence[Mapping[str, str]]) -> int:
    """Start one process per environment. The first to fail ends them all, and gives the status."""
    with contextlib.ExitStack() as stack:
        command = photomill_command(arguments)
        processes = [stack.enter_context(child(command, environment, stdout=2)) for environment in environments]
        while True:
            codes = [process.poll() for process in processes]
            if any(codes) or None not in codes:
                return first_failure(codes)
            time.sleep(0.1)
