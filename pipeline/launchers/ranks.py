"""Under mpirun or the like, every rank gets the same command. Only the chief runs the chain; it tells the others
which run to train.

A rank asks with a random word and the chief answers with that word, so nothing that an earlier launch left is
taken for an answer.
"""

import contextlib
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from ...components.core.runtime import cluster
from ...components.core.runtime.errors import PhotomillError
from ...components.core.store import formats, storage
from .meeting import SILENCE_SECONDS, START_SECONDS
from .outcome import error_of

HEARD = "heard "
# A chief that has failed does not wait long for ranks that have yet to ask.
FAILURE_SECONDS = 10


@contextlib.contextmanager
def leading(place: cluster.Place | None, folder: str) -> Iterator[Callable[[str], None]]:
    """Yields a function that tells the other ranks to train a run. If it is never called, they are told to end."""
    if place is None or len(place.members) == 1:
        yield lambda run_id: None
        return
    order: dict[str, Any] = {}
    given_up = threading.Event()
    answering = threading.Thread(target=_answer, args=(folder, len(place.members), order, given_up), daemon=True)
    answering.start()
    patience: float = FAILURE_SECONDS
    try:
        yield lambda run_id: order.update(run=run_id)
        patience = START_SECONDS
    except Exception as error:
        if not order:
            order.update(error=str(error), status=getattr(error, "exit_code", PhotomillError.exit_code))
        raise
    finally:
        if not order:
            order.update(run=None)
        answering.join(patience)
        given_up.set()


def _answer(folder: str, ranks: int, order: dict[str, Any], given_up: threading.Event) -> None:
    """Until every rank has heard the order. Meanwhile, the changing answer shows that the chief is alive."""
    answered: set[str] = set()
    while not given_up.wait(_pause(folder)):
        with contextlib.suppress(storage.StorageError):
            words = [_read(f"{folder}/rank-{rank}").get("word", "") for rank in range(1, ranks)]
            if all(word.startswith(HEARD) and word.removeprefix(HEARD) in answered for word in words):
                storage.remove(folder)
                return
            answered.update(word for word in words if word and not word.startswith(HEARD))
            answer = {"words": words, "order": dict(order), "beat": uuid.uuid4().hex}
            formats.write_document(f"{folder}/answer", answer)


def run_to_train(rank: int, folder: str) -> str | None:
    """Wait for the chief, however long it converts. None if there is nothing to train."""
    word, beat = uuid.uuid4().hex, None
    formats.write_document(f"{folder}/rank-{rank}", {"word": word})
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        answer = _read(f"{folder}/answer")
        if word in answer.get("words", ()):
            if order := answer["order"]:
                formats.write_document(f"{folder}/rank-{rank}", {"word": HEARD + word})
                if "error" in order:
                    raise error_of(order["status"], f"The chief has failed. {order['error']}")
                return order["run"]
            if answer["beat"] != beat:
                beat, deadline = answer["beat"], time.monotonic() + SILENCE_SECONDS
        time.sleep(_pause(folder))
    raise PhotomillError(f"The chief does not answer. All ranks need the same command, and must share {folder}.")


def _read(location: str) -> dict[str, Any]:
    try:
        return formats.read_document(location)
    except FileNotFoundError:
        return {}


def _pause(folder: str) -> float:
    return 0.2 if storage.is_local(folder) else 2
