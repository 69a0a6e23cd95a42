"""The members of a group exchange their addresses in a shared folder, and watch each other there."""

import contextlib
import os
import socket
import sys
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator

from ...components.core.runtime.cluster import HOST, Cluster, Member
from ...components.core.runtime.errors import PhotomillError
from ...components.core.store import file_systems, locations, storage
from .processes import ERROR_PREFIX

START_SECONDS, SILENCE_SECONDS = 900, 90
_DONE = b"done"


@contextlib.contextmanager
def join(place: Cluster | None, folder: str) -> Iterator[Cluster]:
    """Meet the other members in `folder`, and watch them. If one falls silent this process ends, so nothing hangs."""
    if place is None or len(place.members) == 1:
        yield Cluster()
        return
    # TensorFlow would read TF_CONFIG too, and ours may differ from it in who is chief.
    os.environ.pop("TF_CONFIG", None)
    members = place.members if place.members[0].address else _meet(place, folder)
    cluster, finished = place._replace(members=members, chief_done=threading.Event()), threading.Event()
    watcher = threading.Thread(target=_watch, args=(cluster, folder, finished), daemon=True)
    watcher.start()
    yield cluster
    # All leave together, since a member that is gone looks to the backends like one that has died.
    if place.rank:
        cluster.chief_done.wait()
    finished.set()
    watcher.join()


def _meet(place: Cluster, folder: str) -> tuple[Member, ...]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        host = os.environ.get(HOST) or socket.gethostname()
        address = f"{f'[{host}]' if ':' in host else host}:{probe.getsockname()[1]}"
        storage.write(f"{folder}/address-{place.rank}", address.encode())
        names, deadline = [f"address-{rank}" for rank in range(len(place.members))], time.monotonic() + START_SECONDS
        while absent := set(names) - set(storage.children(folder)):
            if time.monotonic() > deadline:
                late = f"{len(absent)} of {len(names)} workers"
                raise PhotomillError(f"{late} did not start. They must all share {folder}.")
            time.sleep(0.2)
    addresses = [storage.read(f"{folder}/{name}").decode() for name in names]
    members = [Member(member.role, address) for member, address in zip(place.members, addresses, strict=True)]
    if len({member.host for member in members}) == 1:
        members = [Member(role, f"127.0.0.1:{address.rpartition(':')[2]}") for role, address in members]
    return tuple(members)


def _watch(cluster: Cluster, folder: str, finished: threading.Event) -> None:
    """The chief watches all, and all watch the chief."""
    beats: dict[int, bytes] = defaultdict(bytes)
    deadlines = dict.fromkeys([0] if cluster.rank else range(1, len(cluster.members)), time.monotonic() + START_SECONDS)
    while True:
        with contextlib.suppress(file_systems.StorageError):
            is_finished = finished.is_set()
            storage.write(f"{folder}/beat-{cluster.rank}", (_DONE if is_finished else b"") + uuid.uuid4().hex.encode())
            if is_finished and not deadlines:
                return
            for rank in list(deadlines):
                beat = storage.read_if_there(f"{folder}/beat-{rank}") or b""
                if beats[rank] != beat:
                    beats[rank], deadlines[rank] = beat, time.monotonic() + SILENCE_SECONDS
                    if beat.startswith(_DONE):
                        del deadlines[rank]
        if cluster.rank and not deadlines:
            cluster.chief_done.set()
        for rank, deadline in deadlines.items():
            if time.monotonic() > deadline:
                silent = f"{cluster.members[rank].role} {rank}"
                print(f"{ERROR_PREFIX}{silent} of the group has stopped answering.", file=sys.stderr)
                # The main thread is stuck in native code, waiting for that member.
                os._exit(PhotomillError.exit_code)
        time.sleep(pause_for(folder))


def pause_for(folder: str) -> float:
    return 0.2 if locations.is_local(folder) else 2
