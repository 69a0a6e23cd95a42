"""Training on JAX: the batch is spread over every device of every process, and the weights are replicated."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ..core.runtime import frameworks
from ..core.runtime.cluster import Cluster
from ..core.runtime.devices import claim_device
from ..core.settings import TrainSettings
from .backend import Backend, Session
from .checkpoints import assign
from .feed import Batch

# Enough queued work to keep the device busy, and little enough that the waiting time is truthful.
STEPS_IN_FLIGHT = 3


class JaxBackend(Backend):
    def __init__(self, cluster: Cluster, settings: TrainSettings) -> None:
        self.rank, self.ranks = cluster.rank, len(cluster.trainers)
        if self.ranks > 1:
            chief = cluster.members[0].address
            bind = chief if chief.startswith("127.") else None
            jax.distributed.initialize(
                chief, self.ranks, self.rank, cluster_detection_method="deactivate", coordinator_bind_address=bind
            )
        self.device = claim_device(settings, cluster)
        self.replicas, self.local_replicas = jax.device_count(), jax.local_device_count()
        mesh = Mesh(np.array(jax.devices()), ("batch",))
        self.spread, self.replicated = NamedSharding(mesh, PartitionSpec("batch")), NamedSharding(mesh, PartitionSpec())

    def session(self, *arguments: Any) -> Session:
        return JaxSession(self, *arguments)

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(multihost_utils.process_allgather(values)).sum(0) if self.ranks > 1 else values

    def peak_device_memory(self) -> int | None:
        return (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")

    def close(self) -> None:
        jax.distributed.shutdown()

    def to_device(self, batch: Batch) -> Batch:
        placed = jax.tree.map(lambda array: jax.make_array_from_process_local_data(self.spread, array), batch)
        return jax.block_until_ready(placed)


class JaxSession(Session):
    def compile(self) -> tuple[Any, Any]:
        self.variables = (self.model.trainable_variables, self.model.non_trainable_variables, self.optimizer.variables)
        self.state: Any = ()
        jit = partial(jax.jit, out_shardings=self.backend.replicated)
        return jit(self._step, donate_argnums=0), jit(self._score)

    def train(self, steps: range, after_step: Callable[[int], None]) -> np.ndarray:
        self.load()
        in_flight, totals = deque(), []
        for step, batch in zip(steps, self.batches.take(len(steps)), strict=True):
            self.state, result = self.step(self.state, batch)
            in_flight.append(result)
            if len(in_flight) > STEPS_IN_FLIGHT:
                totals.append(np.asarray(in_flight.popleft()))
            after_step(step)
        return np.sum([*totals, *map(np.asarray, in_flight)], 0)

    def evaluate(self) -> np.ndarray:
        self.load()
        *weights, _ = self.state
        return np.sum([np.asarray(self.score(weights, batch)) for batch in self.eval_batches()], 0)

    def synchronize(self) -> None:
        # The state is read again before the next step, so whatever a callback changes takes effect.
        for variables, values in zip(self.variables, self.state, strict=False):
            assign(variables, [value.addressable_data(0) for value in values])
        self.state = ()

    def forward_flops(self) -> float:
        # Only the CPU compiler can count without compiling.
        cpu = jax.sharding.SingleDeviceSharding(jax.local_devices(backend="cpu")[0])
        *weights, _ = self.variables
        arguments = ([*map(list, weights)], self.feed.eval_batch(0).inputs[:1])
        shapes = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=cpu), arguments)
        forward = jax.jit(lambda values, inputs: self.model.stateless_call(*values, inputs)[0])
        return float((forward.lower(*shapes).cost_analysis() or {}).get("flops", 0))

    def load(self) -> None:
        if not self.state:
            state = tuple([variable.value for variable in variables] for variables in self.variables)
            if self.backend.ranks > 1:
                state = multihost_utils.broadcast_one_to_all(jax.device_get(state))
                state = jax.tree.map(partial(jax.make_array_from_process_local_data, self.backend.replicated), state)
            self.state = jax.device_put(state, self.backend.replicated)

    def _using(self, trainable: Any, other: Any) -> Any:
        pairs = [*zip(self.variables[0], trainable, strict=True), *zip(self.variables[1], other, strict=True)]
        return frameworks.keras().StatelessScope(state_mapping=pairs)

    def _step(self, state: Any, batch: Batch) -> tuple[Any, Any]:
        trainable, other, slots = state

        def loss_of(trainable: Any) -> tuple[Any, Any]:
            with self._using(trainable, other) as scope:
                loss, totals = self.model.objective(batch)
            with frameworks.keras().StatelessScope(state_mapping=[*zip(self.variables[2], slots, strict=True)]):
                loss = self.optimizer.scale_loss(loss)
            return loss, (totals, [scope.get_current_value(variable) for variable in self.variables[1]])

        gradients, (totals, other) = jax.grad(loss_of, has_aux=True)(trainable)
        trainable, slots = self.optimizer.stateless_apply(slots, gradients, trainable)
        return (trainable, other, slots), totals

    def _score(self, state: Any, batch: Batch) -> Any:
        with self._using(*state):
            return self.model.score(batch)
