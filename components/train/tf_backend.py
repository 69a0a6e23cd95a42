"""Training on TensorFlow with synchronous replicas: one device, several, several machines, or a TPU."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..core.runtime import frameworks
from ..core.runtime.cluster import Cluster
from ..core.runtime.devices import Device, claim_device, connect_to_tpu
from ..core.settings import TrainSettings
from .backend import Backend, Session
from .feed import Batch

# On a CPU, XLA runs convolutions 15 times slower than TensorFlow's own kernels. A TPU compiles everything anyway.
COMPILED_ON = ("gpu",)


def resolver(cluster: Cluster) -> Any:
    tf = frameworks.tensorflow()
    return tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec(cluster.addresses()),
        task_type=cluster.me.role,
        task_id=cluster.task,
        num_accelerators={"GPU": len(tf.config.get_visible_devices("GPU"))},
        rpc_layer="grpc",
    )


class TensorFlowBackend(Backend):
    def __init__(self, cluster: Cluster, settings: TrainSettings) -> None:
        self.device, self.rank, self.ranks = claim_device(settings, cluster), cluster.rank, len(cluster.trainers)
        tf = frameworks.tensorflow()
        if self.device.kind == "tpu":
            self.strategy = tf.distribute.TPUStrategy(connect_to_tpu())
        elif self.ranks > 1:
            self.strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver(cluster))
        elif self.device.number > 1:
            self.strategy = tf.distribute.MirroredStrategy(tf.config.list_logical_devices(self.device.kind.upper()))
        else:
            self.strategy = tf.distribute.get_strategy()
        self.replicas = self.strategy.num_replicas_in_sync
        self.local_replicas = self.replicas // self.ranks

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return self.strategy.scope()

    def session(self, *arguments: Any) -> Session:
        return TensorFlowSession(self, *arguments)

    def total(self, values: np.ndarray) -> np.ndarray:
        if self.ranks == 1:
            return values
        tf = frameworks.tensorflow()
        each = self.strategy.experimental_distribute_values_from_function(lambda _: tf.constant(values))
        return self.strategy.reduce("SUM", each, None).numpy() / self.local_replicas

    def peak_device_memory(self) -> int | None:
        memory_info = frameworks.tensorflow().config.experimental.get_memory_info
        return memory_info("GPU:0")["peak"] if self.device.kind == "gpu" else None

    def to_device(self, batch: Batch) -> Any:
        tf, kind = frameworks.tensorflow(), self.device.kind
        parts = zip(*(np.split(array, self.local_replicas) for array in batch), strict=True)
        devices = iter(self.strategy.extended.worker_devices if self.replicas > 1 else [f"{kind.upper()}:0"])

        def on_next_device(_: Any) -> Batch:
            with tf.device(None if kind == "tpu" else next(devices)):
                return Batch(*map(tf.identity, next(parts)))

        if self.replicas == 1:
            return on_next_device(None)
        return self.strategy.experimental_distribute_values_from_function(on_next_device)


class Replica:
    """The train and eval steps of one replica."""

    def __init__(self, model: Any, optimizer: Any, device: Device, replicas: int) -> None:
        tf = frameworks.tensorflow()
        self.model, self.optimizer, self.replicas = model, optimizer, replicas
        # XLA compiles what a replica does alone. All that replicas exchange happens outside, in `train`.
        compiled = partial(tf.function, jit_compile=True) if device.kind in COMPILED_ON else lambda step: step
        self._gradients = compiled(self._differentiate)
        # With several replicas, TensorFlow would put each one's compiled scoring on the first device.
        self.score = compiled(model.score) if replicas == 1 else model.score

    def train(self, batch: Batch) -> Any:
        gradients, totals, updates = self._gradients(batch)
        self.optimizer.apply(gradients, self.model.trainable_variables)
        for number, value in updates.items():
            self.model.non_trainable_variables[number].assign(value)
        return totals

    def _differentiate(self, batch: Batch) -> tuple[Any, Any, dict[int, Any]]:
        with frameworks.tensorflow().GradientTape() as tape:
            with frameworks.keras().StatelessScope() as scope:
                loss, totals = self.model.objective(batch)
            loss = self.optimizer.scale_loss(loss / self.replicas)
        values = map(scope.get_current_value, self.model.non_trainable_variables)
        updates = {number: value for number, value in enumerate(values) if value is not None}
        return tape.gradient(loss, self.model.trainable_variables), totals, updates


class TensorFlowSession(Session):
    def compile(self) -> tuple[Any, Any]:
        replica = Replica(self.model, self.optimizer, self.backend.device, self.backend.replicas)
        return self.on_all(replica.train), self.on_all(replica.score)

    def on_all(self, step: Callable[[Batch], Any]) -> Any:
        tf, strategy = frameworks.tensorflow(), self.backend.strategy
        return tf.function(lambda batch: strategy.reduce("SUM", strategy.run(step, (batch,)), None), autograph=False)

    def synchronize(self) -> None:
        """Average the BatchNorm statistics, which each worker gathers from its own photos."""
        variables = self.model.non_trainable_variables
        statistics = [variable for variable in variables if variable.name.startswith("moving_")]
        if self.backend.ranks > 1 and statistics:
            values = [variable.numpy().ravel() for variable in statistics]
            mean = self.backend.total(np.concatenate(values)) / self.backend.ranks
            for variable, part in zip(statistics, np.split(mean, np.cumsum(list(map(len, values)))), strict=False):
                variable.assign(part.reshape(variable.shape))

    def forward_flops(self) -> float:
        tf, model, one = frameworks.tensorflow(), self.model, self.feed.eval_batch(0).inputs[:1]
        graph = tf.function(model, autograph=False).get_concrete_function(tf.TensorSpec(one.shape, one.dtype)).graph
        profiler = tf.compat.v1.profiler
        builder = profiler.ProfileOptionBuilder
        options = builder(builder.float_operation()).with_empty_output().build()
        return float(profiler.profile(graph, options=options).total_float_ops)
