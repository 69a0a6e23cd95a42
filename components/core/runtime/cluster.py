"""This process's place among those that train together."""

import json
import os
import threading
from typing import NamedTuple

from ..settings import TrainSettings
from .errors import InputError

RANK, SIZE, JOB, HOST = "PHOTOMILL_RANK", "PHOTOMILL_SIZE", "PHOTOMILL_JOB", "PHOTOMILL_HOST"
# Set by a launcher for a container: it shares its memory and GPUs with nobody, and the launcher restarts it.
CONTAINED = "PHOTOMILL_CONTAINED"
# Variables for the rank, the number of ranks, and a name that the ranks of one launch share.
_LAUNCHERS = (
    (RANK, SIZE, (JOB,)),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", ("PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports")),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", ("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT")),
)
ROLES = ("chief", "worker", "ps", "evaluator")


class Member(NamedTuple):
    role: str
    address: str = ""

    @property
    def host(self) -> str:
        return self.address.rpartition(":")[0]


class Cluster(NamedTuple):
    """Until the members have met, their addresses are empty unless `TF_CONFIG` gave them."""

    members: tuple[Member, ...] = (Member("chief"),)
    rank: int = 0
    launch: str = ""
    """The same for all ranks that were started together."""
    chief_done: threading.Event = threading.Event()

    @property
    def me(self) -> Member:
        return self.members[self.rank]

    @property
    def task(self) -> int:
        """The position among the members with the same role."""
        return sum(member.role == self.me.role for member in self.members[: self.rank])

    @property
    def trainers(self) -> list[Member]:
        return [member for member in self.members if member.role in ("chief", "worker")]

    @property
    def has_servers(self) -> bool:
        return any(member.role == "ps" for member in self.members)

    @property
    def local_place(self) -> tuple[int, int]:
        """The position among the trainers on this machine, and their number."""
        if CONTAINED in os.environ:
            return 0, 1
        here = [member for member in self.trainers if member.host == self.me.host]
        return (here.index(self.me) if self.me in here else 0), max(1, len(here))

    def addresses(self) -> dict[str, list[str]]:
        jobs: dict[str, list[str]] = {}
        for member in self.members:
            if member.role != "evaluator":
                jobs.setdefault(member.role, []).append(member.address)
        return jobs


def roles(workers: int, parameter_servers: int) -> list[str]:
    if parameter_servers:
        return ["chief", *["worker"] * workers, *["ps"] * parameter_servers, "evaluator"]
    return ["chief", *["worker"] * (workers - 1)]


def find_cluster(settings: TrainSettings) -> Cluster | None:
    """None unless something started this process as one of a group."""
    if RANK not in os.environ and os.environ.get("TF_CONFIG", "{}").strip() not in ("", "{}"):
        return _from_tf_config(os.environ["TF_CONFIG"])
    for rank, size, names in _LAUNCHERS:
        if rank in os.environ and int(os.environ.get(size, 0)) >= (1 if rank == RANK else 2):
            total, servers = int(os.environ[size]), settings.parameter_servers
            workers = total - servers - 2 if servers else total
            if workers < 1:
                wanted = f"a chief, a worker, an evaluator and {servers} servers"
                raise InputError(f"{total} processes are too few for {wanted}.")
            members = tuple(map(Member, roles(workers, servers)))
            return Cluster(members, int(os.environ[rank]), repr([os.environ.get(name) for name in names]))
    return None


def _from_tf_config(text: str) -> Cluster:
    try:
        config = json.loads(text)
        jobs, role, index = dict(config["cluster"]), config["task"]["type"], int(config["task"]["index"])
        tasks = [(job, at) for job in ROLES for at in range(len(jobs.get(job, ())))]
        members = [Member(job, jobs[job][at]) for job, at in tasks]
        if role == "evaluator" and role not in jobs:
            tasks, members = [*tasks, (role, index)], [*members, Member(role)]
        rank = tasks.index((role, index))
    except (ValueError, KeyError, TypeError):
        raise InputError(f"TF_CONFIG must be JSON with a cluster and a task in it, but it is {text!r}.") from None
    return Cluster((Member("chief", members[0].address), *members[1:]), rank, json.dumps(jobs, sort_keys=True))
