"""Which Keras backend and which hardware this process computes on."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ..settings import TrainSettings
from . import frameworks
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


def computes_on_cpu() -> bool:
    return not may_have_accelerator() or current_device().kind == "cpu"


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
