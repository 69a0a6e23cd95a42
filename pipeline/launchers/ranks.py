"""Under mpirun or the like, every rank gets the same command. Only the chief runs the chain; it tells the others
which steps to join in.

A rank asks with a random word and the chief answers with that word, so nothing that an earlier launch left is
taken for an answer.
"""

import json
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypedDict

from ...components.core.runtime.cluster import Cluster, find_cluster
from ...components.core.runtime.errors import DamagedFile, PhotomillError
from ...components.core.store import file_systems, formats, storage
from ...components.core.store.keys import digest
from ..runs.beginning import Request
from .group import supervised
from .meeting import SILENCE_SECONDS, START_SECONDS, pause_for
from .member import Assignment
from .processes import error_of

HEARD = "heard "
# A chief that has failed does not wait long for ranks that have yet to ask.
FAILURE_SECONDS = 10


class _Orders(TypedDict):
    assignments: list[str]
    status: int | None
    """The chief's exit status, once it has ended."""
    error: str


@contextmanager
def leading(request: Request) -> Iterator[Callable[[str], None]]:
    """Yields a function that gives the other ranks an assignment. They end with the block."""
    place, orders = find_cluster(request.config.train), _Orders(assignments=[], status=None, error="")
    if place is None or len(place.members) == 1:
        yield lambda assignment: None
        return
    given_up, folder = threading.Event(), _folder(request, place)
    answering = threading.Thread(target=_answer, args=(folder, len(place.members), orders, given_up), daemon=True)
    answering.start()
    try:
        yield orders["assignments"].append
        orders["status"] = 0
    except BaseException as error:
        orders.update(error=str(error), status=getattr(error, "exit_code", PhotomillError.exit_code))
        raise
    finally:
        answering.join(FAILURE_SECONDS if orders["status"] else START_SECONDS)
        given_up.set()


def _answer(folder: str, ranks: int, orders: _Orders, given_up: threading.Event) -> None:
    """Until every rank has heard the last order. Meanwhile, the changing answer shows that the chief is alive."""
    answered: set[str] = set()
    while not given_up.wait(pause_for(folder)):
        with suppress(file_systems.StorageError):
            words = [_read(f"{folder}/rank-{rank}").get("word", "") for rank in range(1, ranks)]
            if all(word.startswith(HEARD) and word.removeprefix(HEARD) in answered for word in words):
                storage.remove(folder)
                return
            answered.update(word for word in words if word and not word.startswith(HEARD))
            formats.write_document(f"{folder}/answer", {"words": words, "orders": orders, "beat": uuid.uuid4().hex})


def follow_chief(request: Request) -> bool:
    """On any rank but the chief, carry out the chief's assignments until it ends. Otherwise return False."""
    place = find_cluster(request.config.train)
    if not (place and place.rank):
        return False
    folder, word = _folder(request, place), uuid.uuid4().hex
    formats.write_document(f"{folder}/rank-{place.rank}", {"word": word})
    try:
        for assignment in _assignments(folder, word):
            # The chief mends damage, and then gives the assignment anew.
            with suppress(DamagedFile), supervised(assignment, Assignment.read(assignment).config.train) as wait:
                wait()
    finally:
        formats.write_document(f"{folder}/rank-{place.rank}", {"word": HEARD + word})
    return True


def _assignments(folder: str, word: str) -> Iterator[str]:
    taken, beat, deadline = 0, None, time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        answer = _read(f"{folder}/answer")
        if word in answer.get("words", ()) and answer["beat"] != beat:
            orders: _Orders = answer["orders"]
            if orders["status"]:
                raise error_of(orders["status"], f"The chief has failed. {orders['error']}")
            if orders["status"] == 0:
                return
            yield from orders["assignments"][taken:]
            taken, beat, deadline = len(orders["assignments"]), answer["beat"], time.monotonic() + SILENCE_SECONDS
        time.sleep(pause_for(folder))
    raise PhotomillError(f"The chief does not answer. All ranks need the same command, and must share {folder}.")


def _folder(request: Request, place: Cluster) -> str:
    name = digest(place.launch, str(request.day), request.run_id, request.until)
    return f"{request.config.workdir}/locks/ranks/{name}"


def _read(location: str) -> dict[str, Any]:
    return json.loads(storage.read_if_there(location) or "{}")
