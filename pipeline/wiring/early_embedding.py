"""Embeds photos during the transform step, on the cores that it leaves idle.

It takes a process: a thread would wait for the GIL, and race with TensorFlow's imports.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np

from ...components.core.data.dataset import Dataset
from ...components.core.models.embeddings import Embeddings
from ...components.core.models.encoder import Encoder
from ...components.core.models.inference import needs_no_keras
from ...components.core.photos.picture import Picture
from ...components.core.runtime import cluster
from ...components.core.runtime.errors import PhotomillError
from ...components.core.runtime.parallel import cores
from ...components.core.runtime.process_pool import ProcessPool
from ...components.core.store import storage
from ..runs.run import Run
from .training import published_encoder

# To finish a batch. It takes longer only if another run has the turn, and training is the place to wait for that.
STOP_SECONDS = 10


@contextmanager
def embedding_early(run: Run, picture: Picture | None) -> Iterator[np.ndarray]:
    """It stops with the block, and training embeds the rest. By then, what it yields holds the number embedded.

    `picture` is None if the analysis has yet to give it.
    """
    embedded = np.zeros(1, np.int64)
    if not (picture and _will_embed_here(run)):
        yield embedded
        return
    work = (run.dataset, run.embeddings, published_encoder(run.config, picture))
    process = ProcessPool(1, __name__, cores() - 1)
    with ThreadPoolExecutor(1) as waiter:
        try:
            with tempfile.NamedTemporaryFile(prefix="photomill-") as flag:
                go_on = partial(_is_wanted, Path(flag.name), os.getpid())
                call = waiter.submit(process.call, _embed, go_on, *work, into=embedded.data)
                yield embedded
            # Training will meet the same fault, and report it.
            with suppress(PhotomillError, TimeoutError):
                call.result(STOP_SECONDS)
        finally:
            process.close()


def _will_embed_here(run: Run) -> bool:
    config, train = run.config, run.config.train
    is_alone = train.workers == 1 and not cluster.find_place(train)
    is_frozen = train.mode == "frozen" and config.augment is None and not train.from_served
    has_room = cores() > 1 and storage.is_local(config.workdir)
    return (
        run.will_train and is_alone and is_frozen and has_room and needs_no_keras(config.model.backbone, train.device)
    )


def _is_wanted(flag: Path, parent: int) -> bool:
    # A parent that is killed leaves its flag behind.
    return flag.exists() and os.getppid() == parent


def _embed(go_on: Callable[[], bool], dataset: Dataset, embeddings: Embeddings, encoder: Encoder) -> np.ndarray:
    scored = embeddings.add_while(go_on, encoder, dataset.examples("test"), exact=True)
    learned = dataset.examples("train") + dataset.examples("eval")
    return np.array([scored + embeddings.add_while(go_on, encoder, learned, exact=False)], np.int64)
