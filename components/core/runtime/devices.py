"""Which Keras backend and which hardware this process computes on."""

import functools
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from ..settings import TrainSettings
from . import frameworks
from .cluster import Cluster
from .errors import InputError
from .progress import count


class Device(NamedTuple):
    backend: str
    kind: str
    """cpu, gpu or tpu."""
    name: str
    number: int
    has_bfloat16: bool = True

    def __str__(self) -> str:
        return f"{self.name} with {self.backend}" + (f" ({count(self.number, 'device')})" if self.number > 1 else "")


def choose_backend(settings: TrainSettings) -> str:
    """Decided without importing either backend."""
    if settings.backend == "jax" and not find_spec("jax"):
        raise InputError("train.backend=jax needs JAX. Install photomill[jax], or jax[cuda13] for a GPU.")
    if settings.backend != "auto":
        return settings.backend
    if settings.parameter_servers:
        return "tensorflow"
    if (asked := os.environ.get("KERAS_BACKEND", "")) in ("tensorflow", "jax"):
        return asked
    return "jax" if find_spec("jax_plugins") or find_spec("libtpu") else "tensorflow"


def may_have_accelerator() -> bool:
    """False spares the seconds that it takes to import a backend and ask it."""
    drivers = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")
    return any(Path(file).exists() for file in drivers) or bool(find_spec("libtpu"))


def current_device() -> Device:
    if frameworks.keras().backend.backend() == "jax":
        import jax

        devices = jax.local_devices()
        kind, capability = devices[0].platform, float(getattr(devices[0], "compute_capability", 8))
        return Device("JAX", kind, "CPU" if kind == "cpu" else devices[0].device_kind, len(devices), capability >= 8)
    tf = frameworks.tensorflow()
    if gpus := tf.config.get_visible_devices("GPU"):
        details = tf.config.experimental.get_device_details(gpus[0])
        has_bfloat16 = details.get("compute_capability", (0, 0))[0] >= 8
        return Device("TensorFlow", "gpu", details.get("device_name", "GPU"), len(gpus), has_bfloat16)
    cpus = tf.config.get_logical_device_configuration(tf.config.list_physical_devices("CPU")[0])
    return Device("TensorFlow", "cpu", "CPU", len(cpus or [None]))


def claim_device(settings: TrainSettings, cluster: Cluster) -> Device:
    """Load Keras on its backend, before anything computes. Processes on one machine share out its GPUs."""
    claim = _claim_for_jax if choose_backend(settings) == "jax" else _claim_for_tensorflow
    return claim(settings.device, *cluster.local_place)


def _claim_for_jax(wanted: str, local_rank: int, local_ranks: int) -> Device:
    import jax

    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", frameworks.compilation_cache("jax"))
    if wanted == "cpu":
        jax.config.update("jax_platforms", "cpu")
    if local_ranks > 1:
        jax.config.update("jax_cuda_visible_devices", str(local_rank))
    frameworks.keras("jax")
    if wanted not in ("auto", (device := current_device()).kind):
        raise InputError(f"train.device={wanted}, but JAX finds only {device.name}.")
    return device


def _claim_for_tensorflow(wanted: str, local_rank: int, local_ranks: int) -> Device:
    config = frameworks.tensorflow().config
    gpus = config.list_physical_devices("GPU")
    if wanted == "tpu":
        connect_to_tpu()
        return Device("TensorFlow", "tpu", "TPU", len(config.list_logical_devices("TPU")))
    if wanted == "gpu" and not gpus:
        raise InputError("train.device=gpu, but TensorFlow finds no GPU. It needs CUDA 12; for CUDA 13, use JAX.")
    if wanted == "cpu" and gpus:
        config.set_visible_devices([], "GPU")
    elif gpus and local_ranks > 1:
        share = gpus[local_rank % len(gpus) :: local_ranks]
        config.set_visible_devices(share[: max(1, len(gpus) // local_ranks)], "GPU")
    return current_device()


@functools.cache
def connect_to_tpu() -> Any:
    tf = frameworks.tensorflow()
    try:
        return tf.distribute.cluster_resolver.TPUClusterResolver.connect(os.environ.get("TPU_NAME", "local"))
    except (ValueError, RuntimeError, tf.errors.OpError):
        raise InputError("train.device=tpu, but TensorFlow finds no TPU.") from None
