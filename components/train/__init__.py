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
from ..core.models.inference import claim_for_embedding
from ..core.models.method import Method
from ..core.models.trained import TrainedModel
from ..core.runtime.cluster import Cluster
from ..core.runtime.devices import choose_backend
from ..core.runtime.progress import count, log
from ..core.store import storage
from . import recipes
from .backend import Backend
from .finishing import calibrated, stand_in_folds, suspects, with_every_class
from .job import Job, Start
from .tensorboard import write_curves
from .thorough import choose_views

# The part of each class's log share that `train.balance` takes out. Past it, a point of cross-validated mean
# recall costs several of accuracy.
BALANCE = 0.75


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
    log_shares = np.log(np.array([*counts.values()], np.float32) / max(analysis.counts))
    offsets = log_shares * np.float32(BALANCE if method.train.balance else 0)
    examples = dataset.examples("train"), dataset.examples("eval")
    job = Job(dataset, embedder, start.encoder, method, cluster, output, list(counts), *examples, offsets)
    if cluster.me.role == "evaluator" or (cluster.has_servers and cluster.rank):
        from .parameter_servers import assist

        return assist(job)

    backend, choice = None, start.choice
    if method.has_to_choose(job.encoder):
        claim_for_embedding(job.encoder, method.train, cluster)
        encoder, choice = choose_views(job)
        job = job._replace(encoder=encoder)
    if method.recipe == "kernel":
        if cluster.rank:
            return None
        fitted = recipes.kernel(job, start.earlier)
    elif method.recipe == "probe":
        fitted = recipes.probe(job, method.train.epochs)
    else:
        backend = _open_backend(job)
        fitted = recipes.ON_KERAS[method.recipe](job, backend)
        backend.close()
    if cluster.rank:
        return None

    encoder, head, folds = job.encoder, fitted.head, fitted.folds
    if fitted.tensors:
        encoder = _save_backbone(encoder, fitted.tensors, output)
        # The embed step could not know these weights, and the accelerator is here. No test label is read.
        embedder.add_missing(encoder, job.held_out + dataset.examples("test"))
    if folds is None:
        head, folds = calibrated(fitted, job._replace(encoder=encoder)), stand_in_folds(job, encoder, start.seen)
    folds.save(output)
    model = TrainedModel(encoder, analysis.classes, head, {*start.seen, *folds.ids}, fitted.radial)
    with_every_class(model, np.array(analysis.counts) > 0).save(output)
    for name, stage in fitted.stages.items():
        write_curves(f"{output}/tensorboard/{name}", stage.history, "epoch")
    peak_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return TrainReport(
        device=str(backend.device) if backend else "",
        members=[member.role for member in cluster.members],
        embedded=embedder.new,
        encoders=sorted({job.encoder.key, encoder.key}),
        stages=fitted.stages,
        suspects=suspects(folds),
        elapsed_seconds=time.perf_counter() - began,
        peak_memory_bytes=peak_memory if sys.platform == "darwin" else 1024 * peak_memory,
        peak_device_memory_bytes=backend.peak_device_memory() if backend else None,
        choice=choice,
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
