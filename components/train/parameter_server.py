"""Asynchronous training on TensorFlow: servers hold the weights, and the chief hands out steps to the workers."""

import contextlib
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.runtime import frameworks
from ..core.runtime.cluster import Cluster
from .feed import Batch, Feed
from .tf_engine import Steps, choose_devices, forward_flops, resolver

if TYPE_CHECKING:
    from .classifier import Classifier


def serve(cluster: Cluster, feeds: list[Feed]) -> None:
    """Be a worker or a parameter server until the chief is done."""
    tf = frameworks.tensorflow()
    from tensorflow.python.ops import script_ops

    # A step runs here but was traced on the chief, which can only name a Python function by its token. Putting
    # the readers under agreed tokens lets each worker read its own photos, through the one input path.
    readers = {
        _token(number, kind): _reader(feed, kind) for number, feed in enumerate(feeds) for kind in ("train", "eval")
    }
    script_ops._py_funcs._funcs.update(readers)
    server = tf.distribute.Server(cluster.addresses(), cluster.me.role, cluster.task, protocol="grpc")
    cluster.wait_for_chief()
    del server, readers


def _token(feed_number: int, kind: str) -> str:
    return f"photomill_{feed_number}_{kind}"


def _reader(feed: Feed, kind: str) -> Callable[[Any], list[Any]]:
    def read(number: Any) -> list[Any]:
        start = time.perf_counter()
        batch = (feed.train_batch if kind == "train" else feed.eval_batch)(int(number))
        return [*batch, np.float32(time.perf_counter() - start)]

    return read


class ParameterServerEngine:
    """The chief's side. Each step is one worker's batch, so the data is not divided beforehand."""

    replicas = local_replicas = ranks = 1
    rank = 0

    def __init__(self, cluster: Cluster, wanted: str) -> None:
        self.cluster, self.device = cluster, choose_devices(cluster, wanted)
        self.feeds: list[Feed] = []
        self._connection: Any = None

    def connection(self) -> tuple[Any, Any]:
        """The strategy and its coordinator. Connecting waits until the workers have embedded their shares."""
        if self._connection is None:
            tf = frameworks.tensorflow()
            strategy = tf.distribute.ParameterServerStrategy(resolver(self.cluster))
            self._connection = strategy, tf.distribute.coordinator.ClusterCoordinator(strategy)
        return self._connection

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return self.connection()[0].scope()

    def session(self, model: "Classifier", optimizer: Any, feed: Feed, steps: range) -> "ParameterServerSession":
        self.feeds.append(feed)
        return ParameterServerSession(self, model, optimizer, feed, len(self.feeds) - 1)

    def total(self, values: np.ndarray) -> np.ndarray:
        return values

    def peak_device_memory(self) -> None:
        return None

    def close(self) -> None:
        pass


class ParameterServerSession:
    def __init__(
        self, engine: ParameterServerEngine, model: "Classifier", optimizer: Any, feed: Feed, number: int
    ) -> None:
        tf = frameworks.tensorflow()
        strategy, self.coordinator = engine.connection()
        self.model, self.optimizer, self.feed, self.waited = model, optimizer, feed, 0.0
        self.workers = len(engine.cluster.addresses()["worker"])
        # XLA cannot compile a step whose variables live on other machines.
        replica = Steps(model, optimizer, engine.device._replace(kind="remote"), strategy.num_replicas_in_sync)
        like = feed.eval_batch(0)

        def on_worker(step: Callable[[Batch], Any], kind: str) -> Any:
            def run(batch_number: Any) -> Any:
                types = [*(array.dtype for array in like), tf.float32]
                *arrays, seconds = tf.raw_ops.PyFunc(input=[batch_number], token=_token(number, kind), Tout=types)
                batch = Batch(*(tf.ensure_shape(array, other.shape) for array, other in zip(arrays, like, strict=True)))
                totals = strategy.reduce("MEAN", strategy.run(step, (batch,)), None)
                return tf.concat([totals, [tf.ensure_shape(seconds, ())]], 0)

            return tf.function(run, [tf.TensorSpec((), tf.int64)], autograph=False)

        self.step, self.score = on_worker(replica.train, "train"), on_worker(replica.score, "eval")

    def train(self, steps: range, after_step: Callable[[int], None]) -> np.ndarray:
        totals = self._run(self.step, steps, after_step)
        # Workers overwrite each other's increments, so the chief's count is the true one.
        self.optimizer.iterations.assign(steps.stop)
        self.waited += float(totals[-1]) / self.workers
        return totals[:-1]

    def evaluate(self) -> np.ndarray:
        return self._run(self.score, range(self.feed.eval_steps), lambda _: None)[:-1]

    def synchronize(self) -> None:
        pass

    def forward_flops(self) -> float:
        return forward_flops(self.model, self.feed)

    def _run(self, function: Any, numbers: range, after_step: Callable[[int], None]) -> np.ndarray:
        results = [self.coordinator.schedule(function, (np.int64(number),)) for number in numbers]
        totals = []
        for number, result in zip(numbers, results, strict=True):
            totals.append(result.fetch())
            after_step(number)
        self.coordinator.join()
        return np.sum(totals, 0)
