"""Step 4: train the classifier, on one process or as one member of a group."""

import hashlib
import resource
import sys
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.data.dataset import Dataset
from ..core.models.catalog import ModelSettings
from ..core.models.embeddings import Embeddings
from ..core.models.encoder import Encoder
from ..core.models.inference import needs_no_keras
from ..core.models.trained import NEVER, TUNED_BACKBONE, Head, TrainedModel, apply_head
from ..core.runtime.cluster import Cluster
from ..core.runtime.devices import Device, choose_backend
from ..core.runtime.progress import count, log
from ..core.settings import AugmentSettings, TrainSettings
from ..core.store import storage
from .calibration import fit_temperature
from .engine import Engine
from .job import Job
from .spread import Spread
from .suspects import suspect_labels
from .tensorboard import write_curves
from .update import Earlier, plan_update


class TrainReport(NamedTuple):
    device: str
    members: list[str]
    embedded: int
    """Photos that this process embedded."""
    encoders: list[str]
    stages: dict[str, dict[str, Any]]
    temperature: float
    suspects: list[dict[str, Any]]
    elapsed_seconds: float
    peak_memory_bytes: int
    peak_device_memory_bytes: int | None


def train(
    dataset: Dataset,
    embeddings: Embeddings,
    encoder: Encoder,
    classes: Sequence[str],
    counts: Sequence[int],
    output: str,
    model: ModelSettings,
    settings: TrainSettings,
    augment: AugmentSettings,
    cluster: Cluster = Cluster(),  # noqa: B008 - immutable
    already_seen: frozenset[str] = frozenset(),
    earlier: Earlier | None = None,
) -> TrainReport | None:
    """Write the trained model to `output`, resuming from any checkpoint there. Only the chief gets a report.

    `already_seen` are the photos that the encoder's weights were trained on. The head of an `earlier` training is
    updated if that is sound, and much quicker than fitting anew.
    """
    start = time.perf_counter()
    live = [at for at, photos in enumerate(counts) if photos]
    position = {classes[at]: number for number, at in enumerate(live)}
    fitted, held_out = dataset.examples("train"), dataset.examples("eval")
    learned = fitted + held_out
    labels = np.array([position[example.label] for example in learned], np.int32)
    offsets = np.log(np.array([counts[at] for at in live], np.float32) / max(counts)) * np.float32(settings.balance)
    job = Job(
        dataset, embeddings, encoder, fitted, held_out, labels, offsets, model, settings, augment, cluster, output
    )

    if cluster.me.role in ("ps", "evaluator") or (cluster.has_servers and cluster.rank):
        return _assist(job)
    update = plan_update(earlier, job, classes) if earlier and job.only_probes else None
    if update:
        job, already_seen = update.job, already_seen | update.model.seen
    engine, cut = _engine(job), len(job.train)
    device = engine.device if engine else Device("OpenVINO", "cpu", "CPU", 1)
    if not cluster.rank:
        log.info(f"  on {device}, in {count(len(cluster.members), 'process', 'processes')}")
    head, stages, suspects, embedded, eval_features = None, {}, [], 0, None
    if job.trains_on_embeddings:
        features, embedded = _embed_all(job)
        if cluster.rank and job.only_probes:
            return None
        spread = Spread(features[:cut])
        if update:
            (head, stages["head"]), suspects = update.fit_head(features, spread), update.suspects(features)
        else:
            head, stages["head"] = job.fit_head(features, spread, engine)
            suspects = [] if cluster.rank else suspect_labels(learned, features, labels, cut, spread, list(position))
        eval_features = features[cut:].copy()
        del features
    tensors = None
    if engine:
        if job.trains_on_photos:
            head, tensors, stages["network"] = job.fit_network(head, engine)
        engine.close()
    if cluster.rank or head is None:
        return None

    final = _save_backbone(encoder, tensors, output) if tensors and settings.mode != "frozen" else encoder
    if eval_features is None or job.trains_on_photos:
        eval_features, more = embeddings.of(final, held_out)
        # The test photos are embedded here, where the accelerator is. Their labels are not read.
        embedded += more + embeddings.of(final, dataset.examples("test")).new
    temperature, _ = fit_temperature(apply_head(head, eval_features), job.labels[cut:])
    seen = {example.id for example in learned} | already_seen
    TrainedModel(final, list(classes), _finished(head, temperature, live, len(classes)), seen).save(output)
    for name, stage in stages.items():
        write_curves(f"{output}/tensorboard/{name}", stage["history"], "epoch")
    return TrainReport(
        device=str(device),
        members=[member.role for member in cluster.members],
        embedded=embedded,
        encoders=sorted({encoder.key, final.key}),
        stages=stages,
        temperature=temperature,
        suspects=suspects,
        elapsed_seconds=time.perf_counter() - start,
        peak_memory_bytes=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        * (1 if sys.platform == "darwin" else 1024),
        peak_device_memory_bytes=engine.peak_device_memory() if engine else None,
    )


def _engine(job: Job) -> Engine | None:
    """None if nothing needs Keras."""
    # A probe needs no exchange of gradients: its workers only share out the embedding.
    cluster, alone = job.cluster, job.only_probes
    if alone and needs_no_keras(job.encoder.backbone, job.settings.device):
        return None
    if choose_backend(job.settings) == "jax":
        from .jax_engine import JaxEngine

        return JaxEngine(cluster, job.settings.device, alone)
    if cluster.has_servers:
        from .parameter_server import ParameterServerEngine

        return ParameterServerEngine(cluster, job.settings.device)
    from .tf_engine import TensorFlowEngine

    return TensorFlowEngine(cluster, job.settings.device, alone)


def _embed_all(job: Job) -> tuple[np.ndarray, int]:
    """Rows for train and eval. Test is embedded too if the backbone stays as it is."""
    trainers = len(job.cluster.trainers)
    share = (job.cluster.rank % trainers, trainers)
    new = (
        job.embeddings.of(job.encoder, job.dataset.examples("test"), *share).new if job.settings.mode == "frozen" else 0
    )
    features, more = job.embeddings.of(job.encoder, job.train + job.held_out, *share, exact=False)
    new += more
    if trainers > 1:
        log.info(f"  {job.cluster.me.role} {job.cluster.rank} embedded {count(new, 'photo')}")
    return features, new


def _assist(job: Job) -> None:
    """Be a parameter server, one of its workers, or the evaluator."""
    from .parameter_server import serve
    from .tf_engine import choose_devices

    role = job.cluster.me.role
    choose_devices(job.cluster, job.settings.device if role == "worker" else "cpu" if role == "ps" else "auto")
    stages = []
    if role != "ps" and job.trains_on_embeddings:
        features, _ = _embed_all(job)
        if not job.head_uses_probe:
            stages.append(("head", job.head_feed(features, None), lambda: job.head_model(features.shape[1])))
    if role != "ps" and job.trains_on_photos:
        stages.append(("network", job.photo_feed(None), lambda: job.network(None)[0]))
    if role == "evaluator":
        from .evaluator import score_checkpoints

        score_checkpoints(job.cluster, job.output, stages)
    else:
        serve(job.cluster, [feed for _, feed, _ in stages])


def _save_backbone(encoder: Encoder, tensors: dict[str, np.ndarray], output: str) -> Encoder:
    import safetensors.numpy

    data, location = safetensors.numpy.save(tensors), f"{output}/{TUNED_BACKBONE}"
    storage.write(location, data)
    return encoder.model_copy(update={"weights": location, "weights_identity": hashlib.sha256(data).hexdigest()})


def _finished(head: Head, temperature: float, live: list[int], classes: int) -> Head:
    """The head with the temperature folded in, and an output for every class id."""
    kernel, bias = np.zeros((len(head[-1][0]), classes), np.float32), np.full(classes, NEVER, np.float32)
    kernel[:, live], bias[live] = head[-1][0] / temperature, head[-1][1] / temperature
    return [*head[:-1], (kernel, bias)]
