"""The ways of training. `core/models/method.py` says which one the settings ask for."""

import numpy as np

from ..core.data.reports import Guess
from ..core.settings import TrainSettings
from .backend import Backend
from .job import Fitted, Job
from .plan import EPOCHS
from .probe import Fitting, Spread, fit_probe
from .suspects import suspect_labels

# A fitted head is so sure of its training photos that the backbone would get almost no gradient from them.
HEAD_SOFTENING = 0.3


def probe(job: Job, epochs: int | None = None) -> Fitted:
    """A linear head on embeddings, by L-BFGS. It needs no Keras."""
    features = job.features()
    train, held_out = job.divided(features)
    fitting = Fitting(held_out, Spread(train.features), job.offsets, epochs or EPOCHS["frozen"])
    head, stage = fit_probe(train, fitting, job.method.model.l2)
    return Fitted(head, {"head": stage}, _suspects(job, features, fitting.spread), held_out)


def head(job: Job, backend: Backend, settings: TrainSettings | None = None) -> Fitted:
    """Any other head on embeddings, step by step."""
    from .stepwise import fit_head

    features = job.features()
    train, held_out = job.divided(features)
    layers, stage = fit_head(job, backend, features, settings or job.method.train)
    return Fitted(layers, {"head": stage}, _suspects(job, features, Spread(train.features)), held_out)


def fine_tune(job: Job, backend: Backend) -> Fitted:
    """A head with the frozen mode's defaults, and then the backbone along with it."""
    from .stepwise import fit_network

    defaults = TrainSettings(seed=job.method.train.seed)
    first = (probe(job) if job.method.has_plain_head else head(job, backend, defaults))._replace(held_out=None)
    *hidden, (kernel, bias) = first.head
    layers, stage, tensors = fit_network(job, backend, [*hidden, (kernel * HEAD_SOFTENING, bias * HEAD_SOFTENING)])
    return Fitted(layers, first.stages | {"network": stage}, first.suspects, tensors=tensors)


def on_photos(job: Job, backend: Backend) -> Fitted:
    """A new head on augmented photos, with a backbone that is frozen or that starts from scratch."""
    from .stepwise import fit_network

    layers, stage, tensors = fit_network(job, backend, None)
    return Fitted(layers, {"network": stage}, [], tensors=None if job.method.train.mode == "frozen" else tensors)


ON_KERAS = {"head": head, "fine_tune": fine_tune, "augmented": on_photos, "scratch": on_photos}


def _suspects(job: Job, features: np.ndarray, spread: Spread) -> list[Guess]:
    examples = job.train + job.held_out
    if job.cluster.rank:
        return []
    return suspect_labels(examples, features, job.labels(examples), len(job.train), spread, job.classes)
