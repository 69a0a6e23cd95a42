"""Asynchronous training on TensorFlow: servers hold the weights, and the chief hands out steps to the workers.

`serve` uses a private part of TensorFlow, so check it when upgrading.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.runtime import frameworks
from ...core.runtime.cluster import Cluster
from ...core.runtime.devices import claim_device
from ...core.settings import TrainSettings
from ..feed import Feed
from ..job import Job


def assist(job: Job) -> None:
    """Be a parameter server, one of its workers, or the evaluator."""
    role, recipe, stages = job.cluster.me.role, job.method.recipe, []
    device: Any = {"worker": job.method.train.device, "ps": "cpu", "evaluator": "auto"}[role]
    claim_device(TrainSettings(backend="tensorflow", device=device), job.cluster)
    from .. import stepwise
    from .checkpoint_scores import score_checkpoints

    if role != "ps" and (recipe == "head" or (recipe == "fine_tune" and not job.method.has_plain_head)):
        features = job.features()
        stages.append(("head", stepwise.head_feed(job, features, None), lambda: stepwise.head_model(job, features)))
    if role != "ps" and recipe != "head":
        stages.append(("network", stepwise.photo_feed(job, None), lambda: stepwise.network(job, None)[0]))
    if role == "evaluator":
        score_checkpoints(job, stages)
    else:
        serve(job.cluster, [feed for _, feed, _ in stages])


def serve(cluster: Cluster, feeds: list[Feed]) -> None:
    """Be a worker or a parameter server until the chief is done."""
    tf = frameworks.tensorflow()
    from tensorflow.python.ops import script_ops

    # A step runs here but was traced on the chief, which can only name a Python function by its token. Putting
    # the readers under agreed tokens lets each worker read its own photos, through the one input path.
    kinds = ("train", "eval")
    readers = {reader_token(at, kind): _reader(feed, kind) for at, feed in enumerate(feeds) for kind in kinds}
    script_ops._py_funcs._funcs.update(readers)
    server = tf.distribute.Server(cluster.addresses(), cluster.me.role, cluster.task, protocol="grpc")
    cluster.chief_done.wait()
    del server, readers


def reader_token(feed_number: int, kind: str) -> str:
    return f"photomill_{feed_number}_{kind}"


def _reader(feed: Feed, kind: str) -> Callable[[Any], list[Any]]:
    def read(number: Any) -> list[Any]:
        start = time.perf_counter()
        batch = (feed.train_batch if kind == "train" else feed.eval_batch)(int(number))
        return [*batch, np.float32(time.perf_counter() - start)]

    return read
