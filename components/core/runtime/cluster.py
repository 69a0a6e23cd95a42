"""This process's place among those that train together, and whether the others are still alive."""

import contextlib
import json
import os
import socket
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from typing import NamedTuple

from ..settings import TrainSettings
from ..store import storage
from ..store.digests import digest
from .errors import InputError, PhotomillError

RANK, SIZE, JOB, HOST = "PHOTOMILL_RANK", "PHOTOMILL_SIZE", "PHOTOMILL_JOB", "PHOTOMILL_HOST"
# Set by a launcher for a container: it shares its memory and GPUs with nobody, and the launcher restarts it.
CONTAINED = "PHOTOMILL_CONTAINED"
# Variables for the rank, the number of ranks, and a name that the ranks of one launch share.
_LAUNCHERS = (
    (RANK, SIZE, (JOB,)),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", ("PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports")),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", ("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT")),
)
START_SECONDS, SILENCE_SECONDS = 900, 90
_DONE = b"done"


class Member(NamedTuple):
    role: str
    address: str = ""


class Place(NamedTuple):
    """What the environment says. Addresses are empty unless `TF_CONFIG` gave them."""

    members: tuple[Member, ...]
    rank: int
    job: str


def roles(workers: int, parameter_servers: int) -> list[str]:
    if parameter_servers:
        return ["chief", *["worker"] * workers, *["ps"] * parameter_servers, "evaluator"]
    return ["chief", *["worker"] * (workers - 1)]


def find_place(settings: TrainSettings) -> Place | None:
    """None unless something started this process as one of a group."""
    if RANK not in os.environ and os.environ.get("TF_CONFIG", "{}").strip() not in ("", "{}"):
        return _from_tf_config(os.environ["TF_CONFIG"])
    for rank, size, names in _LAUNCHERS:
        if rank in os.environ and int(os.environ.get(size, 0)) > (rank != RANK):
            total, servers = int(os.environ[size]), settings.parameter_servers
            workers = total - servers - 2 if servers else total
            if workers < 1:
                raise InputError(
                    f"{total} processes are too few for a chief, a worker, an evaluator and {servers} servers."
                )
            members = tuple(map(Member, roles(workers, servers)))
            return Place(members, int(os.environ[rank]), digest([os.environ.get(name) for name in names]))
    return None


def _from_tf_config(text: str) -> Place:
    try:
        config = json.loads(text)
        jobs, role, index = dict(config["cluster"]), config["task"]["type"], int(config["task"]["index"])
        tasks = [(job, at) for job in ("chief", "worker", "ps", "evaluator") for at in range(len(jobs.get(job, ())))]
        members = [Member(job, jobs[job][at]) for job, at in tasks]
        if role == "evaluator" and role not in jobs:
            tasks, members = [*tasks, (role, index)], [*members, Member(role)]
        rank = tasks.index((role, index))
    except (ValueError, KeyError, TypeError):
        raise InputError(f"TF_CONFIG must be JSON with a cluster and a task in it, but it is {text!r}.") from None
    return Place((Member("chief", members[0].address), *members[1:]), rank, digest(jobs))


class Cluster(NamedTuple):
    members: tuple[Member, ...] = (Member("chief"),)
    rank: int = 0
    done: threading.Event | None = None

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
        here = [member for member in self.trainers if _host(member) == _host(self.me)]
        return (here.index(self.me) if self.me in here else 0), max(1, len(here))

    def addresses(self) -> dict[str, list[str]]:
        jobs: dict[str, list[str]] = {}
        for member in self.members:
            if member.role != "evaluator":
                jobs.setdefault(member.role, []).append(member.address)
        return jobs

    def chief_is_done(self) -> bool:
        return self.done is None or self.done.is_set()

    def wait_for_chief(self) -> None:
        if self.done:
            self.done.wait()


def _host(member: Member) -> str:
    return member.address.rpartition(":")[0]


@contextlib.contextmanager
def join(place: Place | None, folder: str) -> Iterator[Cluster]:
    """Meet the other members in `folder`, and watch them. If one falls silent this process ends, so nothing hangs."""
    if place is None or len(place.members) == 1:
        yield Cluster()
        return
    folder = f"{folder}/{place.job}"
    # TensorFlow would read it too, and ours may differ from it in who is chief.
    os.environ.pop("TF_CONFIG", None)
    cluster = Cluster(
        place.members if place.members[0].address else _meet(place, folder), place.rank, threading.Event()
    )
    finished = threading.Event()
    watcher = threading.Thread(target=_watch, args=(cluster, folder, finished), daemon=True)
    watcher.start()
    yield cluster
    # All leave together, since a member that is gone looks to the backends like one that has died.
    if place.rank:
        cluster.wait_for_chief()
    finished.set()
    watcher.join()


def _meet(place: Place, folder: str) -> tuple[Member, ...]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        host = os.environ.get(HOST) or socket.gethostname()
        address = f"{f'[{host}]' if ':' in host else host}:{probe.getsockname()[1]}"
        storage.write(f"{folder}/address-{place.rank}", address.encode())
        names, deadline = [f"address-{rank}" for rank in range(len(place.members))], time.monotonic() + START_SECONDS
        while absent := set(names) - set(storage.children(folder)):
            if time.monotonic() > deadline:
                raise PhotomillError(
                    f"{len(absent)} of {len(names)} workers did not start. They must all share {folder}."
                )
            time.sleep(0.2)
    members = [
        Member(member.role, storage.read(f"{folder}/{name}").decode())
        for member, name in zip(place.members, names, strict=True)
    ]
    if len(set(map(_host, members))) == 1:
        members = [Member(role, f"127.0.0.1:{address.rpartition(':')[2]}") for role, address in members]
    return tuple(members)


def _watch(cluster: Cluster, folder: str, finished: threading.Event) -> None:
    """The chief watches all, and all watch the chief. What an earlier launch left counts only once it changes."""

    def beat_of(rank: int) -> bytes:
        try:
            return storage.read(f"{folder}/beat-{rank}")
        except FileNotFoundError:
            return b""

    beats: dict[int, bytes] = {}
    deadlines = dict.fromkeys([0] if cluster.rank else range(1, len(cluster.members)), time.monotonic() + START_SECONDS)
    while True:
        with contextlib.suppress(storage.StorageError):
            is_finished = finished.is_set()
            storage.write(f"{folder}/beat-{cluster.rank}", (_DONE if is_finished else b"") + uuid.uuid4().hex.encode())
            if is_finished and not deadlines:
                return
            for rank in list(deadlines):
                beat = beat_of(rank)
                if beats.setdefault(rank, beat) != beat:
                    beats[rank], deadlines[rank] = beat, time.monotonic() + SILENCE_SECONDS
                    if beat.startswith(_DONE):
                        del deadlines[rank]
        if cluster.rank and not deadlines and cluster.done:
            cluster.done.set()
        for rank, deadline in deadlines.items():
            if time.monotonic() > deadline:
                print(
                    f"Error: {cluster.members[rank].role} {rank} of the group has stopped answering.", file=sys.stderr
                )
                # The main thread is stuck in native code, waiting for that member.
                os._exit(PhotomillError.exit_code)
        time.sleep(0.3 if storage.is_local(folder) else 2)
