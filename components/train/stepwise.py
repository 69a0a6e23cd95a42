"""The two stages that the Keras loop can run: the head on embeddings, and the network on photos.

Keras must be on its backend before this is imported.
"""

from collections.abc import Callable

import keras
import numpy as np

from ..core.data.canvases import CanvasReader
from ..core.data.reports import LoopStage
from ..core.models.on_keras import build_backbone
from ..core.models.trained import Head
from ..core.models.weights import load_tensors
from ..core.runtime.devices import current_device
from ..core.runtime.errors import InputError
from ..core.settings import TrainSettings
from .backend import Backend
from .classifier import Classifier, ImageInput
from .feed import Feed, Inputs, PhotoLoader, memory_for_photos
from .job import Job
from .loop import Loop


def fit_head(job: Job, backend: Backend, features: np.ndarray, settings: TrainSettings) -> tuple[Head, LoopStage]:
    with backend.scope():
        model = head_model(job, features)
    stage = Loop(job, backend, model, head_feed(job, features, backend), settings).run()
    return model.current_head(), stage


def fit_network(job: Job, backend: Backend, head: Head | None) -> tuple[Head, LoopStage, dict[str, np.ndarray]]:
    """The head, the stage's figures, and the backbone's tensors."""
    settings, precision = job.method.train, job.method.train.precision
    if precision == "auto":
        mixed = "mixed_bfloat16" if backend.device.has_bfloat16 else "mixed_float16"
        precision = "float32" if backend.device.kind == "cpu" else mixed
    keras.config.set_dtype_policy(precision)
    try:
        with backend.scope():
            model, current_tensors = network(job, head)
        stage = Loop(job, backend, model, photo_feed(job, backend), settings).run(starts_trained=head is not None)
    finally:
        keras.config.set_dtype_policy("float32")
    return model.current_head(), stage, current_tensors()


def head_model(job: Job, features: np.ndarray) -> Classifier:
    keras.utils.set_random_seed(job.method.train.seed)
    return Classifier(features.shape[1], job.offsets, job.method.model, None, None)


def network(job: Job, head: Head | None) -> tuple[Classifier, Callable[[], dict[str, np.ndarray]]]:
    """The whole model, and a function that gives its backbone's tensors."""
    settings, encoder = job.method.train, job.encoder
    keras.utils.set_random_seed(settings.seed if settings.mode == "scratch" else 0)
    tensors = None if settings.mode == "scratch" else load_tensors(encoder.backbone, encoder.weights)
    backbone, current_tensors = build_backbone(encoder.backbone, encoder.picture.geometry.size, tensors)
    if settings.mode == "frozen":
        backbone.trainable = False
    images = ImageInput(backbone, encoder.picture, job.method.augmentation)
    return Classifier(backbone.output_shape[-1], job.offsets, job.method.model, images, head), current_tensors


def head_feed(job: Job, features: np.ndarray, backend: Backend | None) -> Feed:
    train, held_out = (Inputs(part.features.__getitem__, part.labels) for part in job.divided(features))
    return _feed(train, held_out, job.method.train, backend)


def photo_feed(job: Job, backend: Backend | None) -> Feed:
    memory = memory_for_photos(job.cluster.local_place[1]) // (len(job.train) + len(job.held_out))
    reader = CanvasReader(job.dataset.store, job.encoder.picture.geometry, in_processes=current_device().kind != "cpu")
    train, held_out = (PhotoLoader(reader, part, memory * len(part)) for part in (job.train, job.held_out))
    inputs = Inputs(train, job.labels(job.train)), Inputs(held_out, job.labels(job.held_out))
    feed = _feed(*inputs, job.method.train, backend)
    if reader.in_processes and not job.cluster.has_servers:
        train.fill(feed.order(0))
    return feed


def _feed(train: Inputs, held_out: Inputs, settings: TrainSettings, backend: Backend | None) -> Feed:
    if backend is None:
        return Feed(train, held_out, settings.batch_size, settings.seed, rank=0, ranks=1)
    if len(train.labels) < backend.ranks:
        raise InputError(f"{len(train.labels)} training photos are too few for {backend.ranks} workers.")
    batch_size = settings.batch_size * backend.local_replicas
    return Feed(train, held_out, batch_size, settings.seed, backend.rank, backend.ranks)
