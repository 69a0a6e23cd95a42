"""Imports the heavy libraries at the last moment, and quietly. Every trick that shortens start-up is here."""

import contextlib
import functools
import gc
import importlib
import logging
import os
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .errors import InputError

# Modules that TensorFlow and Beam import just because they are installed. A program can still import them later.
# Leaving them out saves TensorFlow 1.5 s, and a local conversion 1 s.
_UNUSED_BY_TENSORFLOW = ("keras.src", "jax")
_UNUSED_BY_LOCAL_BEAM = (
    *("apache_beam.io.gcp", "google.cloud", "google.api_core", "google.auth", "googleapiclient", "apitools"),
    *("pandas", "pymongo", "bson", "boto3", "azure"),
)


@contextlib.contextmanager
def _native_logs_hidden() -> Iterator[None]:
    """TensorFlow's C++ logs some lines before it reads its log level, straight to the file descriptor."""
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "3":
        yield
        return
    sys.stderr.flush()
    original = os.dup(2)
    with tempfile.TemporaryFile() as sink:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)


@contextlib.contextmanager
def _environment(name: str, value: str | None) -> Iterator[None]:
    """Set a variable for an import, and leave it as it was for this process's children."""
    before = os.environ.get(name)
    if value:
        os.environ[name] = value
    try:
        yield
    finally:
        os.environ.pop(name, None)
        os.environ.update({name: before} if before else {})


@contextlib.contextmanager
def _without(*modules: str) -> Iterator[None]:
    """Keep this thread's imports from pulling in modules that they can do without."""
    thread = threading.get_ident()

    def find_spec(name: str, *_: Any) -> None:
        if name in modules and threading.get_ident() == thread:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

    finder: Any = SimpleNamespace(find_spec=find_spec)
    # A new list each time, since other threads may be going through the old one.
    sys.meta_path = [finder, *sys.meta_path]
    try:
        yield
    finally:
        sys.meta_path = [other for other in sys.meta_path if other is not finder]


@contextlib.contextmanager
def collecting_garbage_rarely() -> Iterator[None]:
    """Imports and tables of rows set off collections that find nothing. This saves 1.5 s on 15,000 photos."""
    before = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*before)


def compilation_cache(backend: str) -> str:
    return str(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "photomill", backend))


@functools.cache
def tensorflow() -> Any:
    # Otherwise TensorFlow takes a whole GPU even to export a model, while another run may be training on it.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("TF_XLA_FLAGS", f"--tf_xla_persistent_cache_directory={compilation_cache('tensorflow')}")
    # Once any part of Keras is imported, its backend is fixed.
    with _native_logs_hidden(), _environment("KERAS_BACKEND", "tensorflow"), _without(*_UNUSED_BY_TENSORFLOW):
        import tensorflow as tf

        tf.config.list_physical_devices()
    if os.environ["TF_CPP_MIN_LOG_LEVEL"] == "3":
        tf.get_logger().setLevel(logging.ERROR)
        logging.getLogger("absl").setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", module=r"(tensorflow|keras)\b")
    return tf


def keras(backend: str | None = None) -> Any:
    """Keras on `backend`. Without one: as it is already loaded, or else on TensorFlow."""
    if "keras" not in sys.modules:
        if backend != "jax":
            tensorflow()
        with _native_logs_hidden(), _environment("KERAS_BACKEND", backend or "tensorflow"):
            importlib.import_module("keras")
    module = importlib.import_module("keras")
    if backend not in (None, loaded := module.backend.backend()):
        raise InputError(f"This step needs Keras on {backend}, but this process has loaded it on {loaded}.")
    return module


@functools.cache
def tensorflow_transform() -> Any:
    tensorflow()
    # The import switches `tf.keras` to Keras 2, which is no business of the processes that we start.
    with _environment("TF_USE_LEGACY_KERAS", None):
        import tensorflow_transform.beam
    return tensorflow_transform


@functools.cache
def openvino() -> Any:
    # OpenVINO's model converter, which we do not use, reports to Intel as soon as it is imported.
    with _without("openvino.tools.ovc", "openvino_telemetry"):
        import openvino
    return openvino


def load_beam(is_local: bool) -> None:
    """Import Beam. For a runner on this machine it comes without its cloud connectors, unless it is loaded already."""
    logging.getLogger("apache_beam.io.mongodbio").setLevel(logging.ERROR)
    with _without(*_UNUSED_BY_LOCAL_BEAM if is_local else ()):
        importlib.import_module("apache_beam")
