"""Training on TensorFlow with synchronous replicas: one device, several, several machines, or a TPU."""

import contextlib
import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.runtime import frameworks
from ..core.runtime.cluster import Cluster
from ..core.runtime.devices import Device, current_device
from ..core.runtime.errors import InputError
from .engine import Staged
from .feed import Batch, Feed

if TYPE_CHECKING:
    from .classifier import Classifier

# On a CPU, XLA runs convolutions 15 times slower than TensorFlow's own kernels. A TPU compiles everything anyway.
COMPILED_ON = ("gpu",)


def choose_devices(cluster: Cluster, wanted: str) -> Device:
    """Processes on one machine share out its GPUs. This must run before TensorFlow first computes."""
    tf = frameworks.tensorflow()
    gpus = tf.config.list_physical_devices("GPU")
    local_rank, local_ranks = cluster.local_place
    if wanted == "gpu" and not gpus:
        raise InputError("train.device=gpu, but TensorFlow finds no GPU. It needs CUDA 12; for CUDA 13, use JAX.")
    if wanted == "cpu" and gpus:
        tf.config.set_visible_devices([], "GPU")
    elif gpus and local_ranks > 1:
        tf.config.set_visible_devices(
            gpus[local_rank % len(gpus) :: local_ranks][: max(1, len(gpus) // local_ranks)], "GPU"
        )
    return current_device()


def resolver(cluster: Cluster) -> Any:
    tf = frameworks.tensorflow()
    return tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec(cluster.addresses()),
        task_type=cluster.me.role,
        task_id=cluster.task,
        num_accelerators={"GPU": len(tf.config.get_visible_devices("GPU"))},
        rpc_layer="grpc",
    )


class TensorFlowEngine:
    def __init__(self, cluster: Cluster, wanted: str, alone: bool = False) -> None:
        self.device = choose_devices(cluster, wanted)
        tf = frameworks.tensorflow()
        self.rank, self.ranks = (0, 1) if alone else (cluster.rank, len(cluster.trainers))
        if wanted == "tpu":
            try:
                tpu = tf.distribute.cluster_resolver.TPUClusterResolver.connect(os.environ.get("TPU_NAME", "local"))
            except (ValueError, RuntimeError, tf.errors.OpError):
                raise InputError("train.device=tpu, but TensorFlow finds no TPU.") from None
            self.strategy = tf.distribute.TPUStrategy(tpu)
            self.device = Device("TensorFlow", "tpu", "TPU", self.strategy.num_replicas_in_sync)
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

    def session(self, model: "Classifier", optimizer: Any, feed: Feed, steps: range) -> "TensorFlowSession":
        return TensorFlowSession(self, model, optimizer, feed, steps)

    def total(self, values: np.ndarray) -> np.ndarray:
        if self.ranks == 1:
            return values
        tf = frameworks.tensorflow()
        each = self.strategy.experimental_distribute_values_from_function(lambda _: tf.constant(values))
        return self.strategy.reduce("SUM", each, None).numpy() / self.local_replicas

    def peak_device_memory(self) -> int | None:
        return (
            frameworks.tensorflow().config.experimental.get_memory_info("GPU:0")["peak"]
            if self.device.kind == "gpu"
            else None
        )

    def close(self) -> None:
        pass

    def place(self, batch: Batch) -> Any:
        tf = frameworks.tensorflow()
        parts = iter(zip(*(np.split(array, self.local_replicas) for array in batch), strict=True))
        devices = iter(
            self.strategy.extended.worker_devices if self.replicas > 1 else [f"{self.device.kind.upper()}:0"]
        )

        def on_next_device(_: Any) -> Batch:
            with tf.device(next(devices) if self.device.kind != "tpu" else None):
                return Batch(*map(tf.identity, next(parts)))

        return (
            self.strategy.experimental_distribute_values_from_function(on_next_device)
            if self.replicas > 1
            else on_next_device(None)
        )


class Steps:
    """The train and eval steps of one replica."""

    def __init__(self, model: "Classifier", optimizer: Any, device: Device, replicas: int) -> None:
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


def forward_flops(model: "Classifier", feed: Feed) -> float:
    tf = frameworks.tensorflow()
    one = feed.eval_batch(0).inputs[:1]
    graph = tf.function(model, autograph=False).get_concrete_function(tf.TensorSpec(one.shape, one.dtype)).graph
    profiler = tf.compat.v1.profiler
    options = profiler.ProfileOptionBuilder(profiler.ProfileOptionBuilder.float_operation()).with_empty_output().build()
    return float(profiler.profile(graph, options=options).total_float_ops)


class TensorFlowSession:
    def __init__(self, engine: TensorFlowEngine, model: "Classifier", optimizer: Any, feed: Feed, steps: range) -> None:
        tf, strategy = frameworks.tensorflow(), engine.strategy
        self.engine, self.model, self.feed = engine, model, feed
        self.batches = Staged(feed.train_batch, engine.place, steps)
        replica = Steps(model, optimizer, engine.device, engine.replicas)

        def on_all(step: Callable[[Batch], Any]) -> Any:
            return tf.function(
                lambda batch: strategy.reduce("SUM", strategy.run(step, (batch,)), None), autograph=False
            )

        self.step, self.score = on_all(replica.train), on_all(replica.score)

    @property
    def waited(self) -> float:
        return self.batches.waited

    def train(self, steps: range, after_step: Callable[[int], None]) -> np.ndarray:
        totals = []
        for step, batch in zip(steps, self.batches.take(len(steps)), strict=True):
            totals.append(self.step(batch))
            after_step(step)
        return np.sum(totals, 0)

    def evaluate(self) -> np.ndarray:
        batches = Staged(self.feed.eval_batch, self.engine.place, range(self.feed.eval_steps))
        return np.sum([self.score(batch) for batch in batches.take(self.feed.eval_steps)], 0)

    def synchronize(self) -> None:
        """Average the BatchNorm statistics, which each worker gathers from its own photos."""
        statistics = [
            variable for variable in self.model.non_trainable_variables if variable.name.startswith("moving_")
        ]
        if self.engine.ranks > 1 and statistics:
            values = [variable.numpy() for variable in statistics]
            mean = self.engine.total(np.concatenate([value.ravel() for value in values])) / self.engine.ranks
            for variable, part in zip(
                statistics, np.split(mean, np.cumsum([value.size for value in values])), strict=False
            ):
                variable.assign(part.reshape(variable.shape))

    def forward_flops(self) -> float:
        return forward_flops(self.model, self.feed)
