"""A worker's or a parameter server's side. It uses a private part of TensorFlow, so check it when upgrading."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.runtime import frameworks
from ...core.runtime.cluster import Cluster
from ..feed import Feed


def serve(cluster: Cluster, feeds: list[Feed]) -> None:
    """Be a worker or a parameter server until the chief is done."""
    tf = frameworks.tensorflow()
    from tensorflow.python.ops import script_ops

    # A step runs here but was traced on the chief, which can only name a Python function by its token. Putting
    # the readers under agreed tokens lets each worker read its own photos, through the one input path.
    readers = {
        reader_token(number, kind): _reader(feed, kind)
        for number, feed in enumerate(feeds)
        for kind in ("train", "eval")
    }
    script_ops._py_funcs._funcs.update(readers)
    server = tf.distribute.Server(cluster.addresses(), cluster.me.role, cluster.task, protocol="grpc")
    cluster.wait_for_chief()
    del server, readers


def reader_token(feed_number: int, kind: str) -> str:
    return f"photomill_{feed_number}_{kind}"


def _reader(feed: Feed, kind: str) -> Callable[[Any], list[Any]]:
    def read(number: Any) -> list[Any]:
        start = time.perf_counter()
        batch = (feed.train_batch if kind == "train" else feed.eval_batch)(int(number))
        return [*batch, np.float32(time.perf_counter() - start)]

    return read
