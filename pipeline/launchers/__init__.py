"""Launchers start `photomill <step>` somewhere, show its log, return its exit status, and clean up."""

import contextlib
import time
from collections.abc import Mapping, Sequence

from ...components import cluster
from ...components.errors import InputError
from ...components.parallel import cores
from ..config import Config
from ..processes import child, photomill_command


def run_group(config: Config, arguments: Sequence[str], roles: Sequence[str], environment: Mapping[str, str]) -> int:
    """Start one process per role. The first to fail ends them all, and gives the status."""
    threads = str(max(1, cores() // config.train.workers))
    shared = {
        **environment,
        cluster.SIZE: str(len(roles)),
        cluster.HOST: "127.0.0.1",
        "TF_NUM_INTRAOP_THREADS": threads,
    }
    return run_here(arguments, [{**shared, cluster.RANK: str(rank)} for rank in range(len(roles))])


def run_here(arguments: Sequence[str], environments: Sequence[Mapping[str, str]]) -> int:
    with contextlib.ExitStack() as stack:
        command = photomill_command(arguments)
        processes = [stack.enter_context(child(command, environment, stdout=2)) for environment in environments]
        while True:
            codes = [process.poll() for process in processes]
            if any(codes) or None not in codes:
                # Bad input outranks the failures that it causes in the other members.
                return InputError.exit_code if InputError.exit_code in codes else next(filter(None, codes), 0)
            time.sleep(0.1)
