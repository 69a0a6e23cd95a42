"""The chief's side: it hands out the steps, and counts them."""

import contextlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ...core.runtime import frameworks
from ...core.runtime.cluster import Cluster
from ...core.runtime.devices import claim_device
from ...core.settings import TrainSettings
from ..backend import Backend, Session
from ..feed import Batch
from ..tf_backend import Replica, TensorFlowSession, resolver
from . import reader_token


class ParameterServerBackend(Backend):
    """Each step is one worker's batch, so the data is not divided beforehand."""

    def __init__(self, cluster: Cluster, settings: TrainSettings) -> None:
        self.cluster, self.device, self.sessions = cluster, claim_device(settings, cluster), 0

    @cached_property
    def coordinator(self) -> Any:
        distribute = frameworks.tensorflow().distribute
        return distribute.coordinator.ClusterCoordinator(distribute.ParameterServerStrategy(resolver(self.cluster)))

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return self.coordinator.strategy.scope()

    def session(self, *arguments: Any) -> Session:
        self.sessions += 1
        return ParameterServerSession(self, *arguments)


class ParameterServerSession(TensorFlowSession):
    def compile(self) -> tuple[Any, Any]:
        # XLA cannot compile a step whose variables live on other machines.
        device, strategy = self.backend.device._replace(kind="remote"), self.backend.coordinator.strategy
        replica = Replica(self.model, self.optimizer, device, strategy.num_replicas_in_sync)
        return self.on_worker(replica.train, "train"), self.on_worker(replica.score, "eval")

    def on_worker(self, step: Callable[[Batch], Any], kind: str) -> Any:
        tf, strategy, like = frameworks.tensorflow(), self.backend.coordinator.strategy, self.feed.eval_batch(0)
        token, types = reader_token(self.backend.sessions - 1, kind), [*(array.dtype for array in like), tf.float32]

        def run(batch_number: Any) -> Any:
            *arrays, seconds = tf.raw_ops.PyFunc(input=[batch_number], token=token, Tout=types)
            batch = Batch(*(tf.ensure_shape(array, other.shape) for array, other in zip(arrays, like, strict=True)))
            totals = strategy.reduce("MEAN", strategy.run(step, (batch,)), None)
            return tf.concat([totals, [tf.ensure_shape(seconds, ())]], 0)

        return tf.function(run, [tf.TensorSpec((), tf.int64)], autograph=False)

    def train(self, steps: range, after_step: Callable[[int], None]) -> np.ndarray:
        totals = self._run(self.step, steps, after_step)
        # Workers overwrite each other's increments, so the chief's count is the true one.
        self.optimizer.iterations.assign(steps.stop)
        self.batches.waited += float(totals[-1]) / len(self.backend.cluster.addresses()["worker"])
        return totals[:-1]

    def evaluate(self) -> np.ndarray:
        return self._run(self.score, range(self.feed.eval_steps), lambda _: None)[:-1]

    def _run(self, function: Any, numbers: range, after_step: Callable[[int], None]) -> np.ndarray:
        results = [self.backend.coordinator.schedule(function, (np.int64(number),)) for number in numbers]
        totals = []
        for number, result in zip(numbers, results, strict=True):
            totals.append(result.fetch())
            after_step(number)
        self.backend.coordinator.join()
        return np.sum(totals, 0)
