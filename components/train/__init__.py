"""Trains the classifier, on one process or as one member of a group."""

import hashlib
import resource
import sys
import time

import numpy as np
import safetensors.numpy

from ..core.data.dataset import Dataset
from ..core.data.reports import TrainReport, TransformReport
from ..core.models.embedder import Embedder
from ..core.models.encoder import TUNED_BACKBONE, Encoder
from ..core.models.method import Method
from ..core.models.trained import NEVER, Head, TrainedModel, apply_head
from ..core.runtime.cluster import Cluster
from ..core.runtime.devices import choose_backend
from ..core.runtime.progress import count, log
from ..core.store import storage
from . import recipes
from .backend import Backend
from .calibration import fit_temperature
from .job import Job, Start
from .probe import Labelled
from .tensorboard import write_curves
from .update import plan_update


def train(
    dataset: Dataset,
    analysis: TransformReport,
    embedder: Embedder,
    start: Start,
    method: Method,
    output: str,
    cluster: Cluster,
) -> TrainReport | None:
    """Write the trained model to `output`, resuming from any checkpoint there. Only the chief gets a report."""
    began = time.perf_counter()
    counts = {name: photos for name, photos in zip(analysis.classes, analysis.counts, strict=True) if photos}
    offsets = np.log(np.array([*counts.values()], np.float32) / max(analysis.counts)) * np.float32(method.train.balance)
    examples = dataset.examples("train"), dataset.examples("eval")
    job = Job(dataset, embedder, start.encoder, method, cluster, output, list(counts), *examples, offsets)
    if cluster.me.role == "evaluator" or (cluster.has_servers and cluster.rank):
        from .parameter_servers import assist

        return assist(job)

    backend, seen = None, start.seen | {example.id for example in job.train + job.held_out}
    if method.recipe != "probe":
        backend = _open_backend(job)
        fitted = recipes.ON_KERAS[method.recipe](job, backend)
        backend.close()
    elif update := start.earlier and plan_update(start.earlier, job, analysis.classes):
        fitted, seen = update.fit(), seen | update.model.seen
    else:
        fitted = recipes.probe(job, method.train.epochs)
    if cluster.rank:
        return None

    encoder = job.encoder
    if fitted.tensors:
        encoder = _save_backbone(encoder, fitted.tensors, output)
        # The embed step could not know these weights, and the accelerator is here. No test label is read.
        embedder.add_missing(encoder, job.held_out + dataset.examples("test"))
    held_out = fitted.held_out or Labelled(embedder.features(encoder, job.held_out), job.labels(job.held_out))
    temperature, _ = fit_temperature(apply_head(fitted.head, held_out.features), held_out.labels)
    TrainedModel(encoder, analysis.classes, _finished(fitted.head, temperature, analysis), set(seen)).save(output)
    for name, stage in fitted.stages.items():
        write_curves(f"{output}/tensorboard/{name}", stage.history, "epoch")
    peak_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return TrainReport(
        device=str(backend.device) if backend else "",
        members=[member.role for member in cluster.members],
        embedded=embedder.new,
        encoders=sorted({job.encoder.key, encoder.key}),
        stages=fitted.stages,
        temperature=temperature,
        suspects=fitted.suspects,
        elapsed_seconds=time.perf_counter() - began,
        peak_memory_bytes=peak_memory if sys.platform == "darwin" else 1024 * peak_memory,
        peak_device_memory_bytes=backend.peak_device_memory() if backend else None,
    )


def _open_backend(job: Job) -> Backend:
    if choose_backend(job.method.train) == "jax":
        from .jax_backend import JaxBackend as Chosen
    elif job.cluster.has_servers:
        from .parameter_servers.chief import ParameterServerBackend as Chosen
    else:
        from .tf_backend import TensorFlowBackend as Chosen
    backend = Chosen(job.cluster, job.method.train)
    if not job.cluster.rank:
        log.info(f"  on {backend.device}, in {count(len(job.cluster.members), 'process', 'processes')}")
    return backend


def _save_backbone(encoder: Encoder, tensors: dict[str, np.ndarray], output: str) -> Encoder:
    data, location = safetensors.numpy.save(tensors), f"{output}/{TUNED_BACKBONE}"
    storage.write(location, data)
    return encoder.model_copy(update={"weights": location, "weights_identity": hashlib.sha256(data).hexdigest()})


def _finished(head: Head, temperature: float, analysis: TransformReport) -> Head:
    """The head with the temperature folded in, and an output for every class id."""
    (*hidden, (fitted_kernel, fitted_bias)), is_live = head, np.array(analysis.counts) > 0
    kernel, bias = np.zeros((len(fitted_kernel), len(is_live)), np.float32), np.full(len(is_live), NEVER, np.float32)
    kernel[:, is_live], bias[is_live] = fitted_kernel / temperature, fitted_bias / temperature
    return [*hidden, (kernel, bias)]
