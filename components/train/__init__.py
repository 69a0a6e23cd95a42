"""Trains the classifier, on one process or as one member of a group."""

import hashlib
import resource
import sys
import time
from typing import cast

import numpy as np
import safetensors.numpy

from ..core.data.dataset import Dataset
from ..core.data.predictions import UNJUDGED
from ..core.data.reports import Guess, TrainReport, TransformReport
from ..core.models.embedder import Embedder
from ..core.models.encoder import TUNED_BACKBONE, Encoder
from ..core.models.folds import Folds
from ..core.models.method import Method
from ..core.models.trained import NEVER, Head, TrainedModel, apply_head
from ..core.runtime.cluster import Cluster
from ..core.runtime.devices import choose_backend
from ..core.runtime.progress import count, log
from ..core.store import storage
from . import recipes
from .backend import Backend
from .calibration import fit_temperature
from .job import Fitted, Job, Start
from .probe import Labelled
from .tensorboard import write_curves

# The part of each class's log share that `train.balance` takes out. More costs much accuracy for little recall.
BALANCE = 0.75
SUSPECTS_SHOWN = 20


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

    backend = None
    if method.recipe == "kernel":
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
        head, folds = _calibrated(fitted, job._replace(encoder=encoder)), _stand_in_folds(job, encoder, start.seen)
    folds.save(output)
    seen, radial = set(start.seen) | set(folds.ids), fitted.radial
    (*hidden, (kernel, bias)), is_live = head, np.array(analysis.counts) > 0
    head = [*hidden, (_by_class_id(kernel, is_live), _by_class_id(bias, is_live, NEVER))]
    radial = radial._replace(weights=_by_class_id(radial.weights, is_live)) if radial else None
    TrainedModel(encoder, analysis.classes, head, seen, radial).save(output)
    for name, stage in fitted.stages.items():
        write_curves(f"{output}/tensorboard/{name}", stage.history, "epoch")
    peak_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return TrainReport(
        device=str(backend.device) if backend else "",
        members=[member.role for member in cluster.members],
        embedded=embedder.new,
        encoders=sorted({job.encoder.key, encoder.key}),
        stages=fitted.stages,
        suspects=_suspects(folds),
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


def _calibrated(fitted: Fitted, job: Job) -> Head:
    """The head, with the temperature that fits the eval split folded in."""
    *hidden, (kernel, bias) = fitted.head
    held_out = fitted.held_out or Labelled(job.embedder.features(job.encoder, job.held_out), job.labels(job.held_out))
    logits = apply_head(fitted.head, held_out.features[:, : len(fitted.head[0][0])])
    temperature, _ = fit_temperature(logits, held_out.labels)
    return [*hidden, (kernel / temperature, bias / temperature)]


def _stand_in_folds(job: Job, trained: Encoder, seen_by_backbone: frozenset[str]) -> Folds:
    """Other ways of training are too costly to cross-validate, so a kernel head judges the photos for them.

    It has no verdict on a photo that its backbone was trained on.
    """
    is_scratch = job.method.recipe == "scratch"
    folds = cast(Folds, recipes.kernel(job._replace(encoder=trained) if is_scratch else job).folds)
    is_seen = np.array([is_scratch or identity in seen_by_backbone for identity in folds.ids])
    folds.outcomes[is_seen] = UNJUDGED
    return folds._replace(is_of_the_model=False)


def _by_class_id(values: np.ndarray, is_live: np.ndarray, absent: float = 0) -> np.ndarray:
    """With a column for every class id, also of classes that have no photos any more."""
    widened = np.full((*values.shape[:-1], len(is_live)), absent, np.float32)
    widened[..., is_live] = values
    return widened


def _suspects(folds: Folds) -> list[Guess]:
    """The photos whose labels are likeliest to be wrong."""
    worst = np.argsort(-folds.outcomes["suspicion"], kind="stable")[:SUSPECTS_SHOWN]
    return [
        Guess(id=folds.ids[row], predicted=folds.classes[found["predicted"]], probability=float(found["probability"]))
        for row, found in zip(worst, folds.outcomes[worst], strict=True)
        if found["suspicion"] > 0.5 and found["probability"] > 0.5
    ]
