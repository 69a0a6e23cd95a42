"""The chief's side: it hands out the steps, and counts them."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.runtime import frameworks
from ...core.runtime.cluster import Cluster
from ...core.runtime.devices import claim_device
from ...core.settings import TrainSettings
from ..feed import Batch, Feed
from ..tf_backend import Replica, forward_flops, resolver
from .server import reader_token

if TYPE_CHECKING:
    from ..classifier import Classifier


class ParameterServerBackend:
    """Each step is one worker's batch, so the data is not divided beforehand."""

    replicas = local_replicas = ranks = 1
    rank = 0

    def __init__(self, cluster: Cluster, settings: TrainSettings) -> None:
        self.cluster, self.device = cluster, claim_device(settings, cluster)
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
        self, backend: ParameterServerBackend, model: "Classifier", optimizer: Any, feed: Feed, number: int
    ) -> None:
        tf = frameworks.tensorflow()
        strategy, self.coordinator = backend.connection()
        self.model, self.optimizer, self.feed, self.waited = model, optimizer, feed, 0.0
        self.workers = len(backend.cluster.addresses()["worker"])
        # XLA cannot compile a step whose variables live on other machines.
        replica = Replica(model, optimizer, backend.device._replace(kind="remote"), strategy.num_replicas_in_sync)
        like = feed.eval_batch(0)

        def on_worker(step: Callable[[Batch], Any], kind: str) -> Any:
            def run(batch_number: Any) -> Any:
                types = [*(array.dtype for array in like), tf.float32]
                *arrays, seconds = tf.raw_ops.PyFunc(input=[batch_number], token=reader_token(number, kind), Tout=types)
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
