"""The ways of training. `core/models/method.py` says which one the settings ask for."""

from ..core.data.dataset import Example
from ..core.data.related import clues_of, related_groups
from ..core.models.folds import Folds
from ..core.models.views import own_width
from ..core.settings import TrainSettings
from .backend import Backend
from .job import Earlier, Fitted, Job
from .kernel import Photos, add_photos, fit_kernel
from .plan import EPOCHS
from .probe import Fitting, Spread, fit_probe
from .update import keep_for_updates, plan_update

# A fitted head is so sure of its training photos that the backbone would get almost no gradient from them.
HEAD_SOFTENING = 0.3


def kernel(job: Job, earlier: Earlier | None = None) -> Fitted:
    """Kernel ridge regression on the embeddings of train and eval, in closed form. It needs no Keras."""
    examples = sorted(job.train + job.held_out)
    if update := earlier and plan_update(earlier, job):
        examples = update.examples
        head, radial, fit = add_photos(update.fit, _photos(job, examples))
    else:
        head, radial, fit = fit_kernel(_photos(job, examples))
    if job.method.recipe == "kernel":
        keep_for_updates(fit, job.output)
    folds = Folds(job.encoder, job.classes, [one.id for one in examples], fit.outcomes, fit.sketcher, fit.sketches)
    return Fitted(head, {"head": fit.stage}, radial=radial, folds=folds)


def _photos(job: Job, examples: list[Example]) -> Photos:
    return Photos(
        labels=job.labels(examples),
        read=lambda rows: job.embedder.batches(job.encoder, [examples[row] for row in rows], exact=False),
        relate=lambda sketches: related_groups(clues_of(examples, job.dataset, sketches)),
        own_width=own_width(job.encoder.views),
        offsets=job.offsets,
    )


def probe(job: Job, epochs: int | None = None) -> Fitted:
    """A logistic regression on embeddings, by L-BFGS. It needs no Keras either."""
    train, held_out = job.divided(job.features())
    fitting = Fitting(held_out, Spread(train.features), job.offsets, epochs or EPOCHS["frozen"])
    head, stage = fit_probe(train, fitting, job.method.model.l2)
    return Fitted(head, {"head": stage}, held_out)


def head(job: Job, backend: Backend, settings: TrainSettings | None = None) -> Fitted:
    """Any other head on embeddings, step by step."""
    from .stepwise import fit_head

    features = job.features()
    layers, stage = fit_head(job, backend, features, settings or job.method.train)
    return Fitted(layers, {"head": stage}, job.divided(features)[1])


def fine_tune(job: Job, backend: Backend) -> Fitted:
    """A head with the frozen mode's defaults, and then the backbone along with it."""
    from .stepwise import fit_network

    defaults = TrainSettings(seed=job.method.train.seed)
    first = (probe(job) if job.method.has_plain_head else head(job, backend, defaults))._replace(held_out=None)
    *hidden, (kernel, bias) = first.head
    layers, stage, tensors = fit_network(job, backend, [*hidden, (kernel * HEAD_SOFTENING, bias * HEAD_SOFTENING)])
    return Fitted(layers, first.stages | {"network": stage}, tensors=tensors)


def on_photos(job: Job, backend: Backend) -> Fitted:
    """A new head on augmented photos, with a backbone that is frozen or that starts from scratch."""
    from .stepwise import fit_network

    layers, stage, tensors = fit_network(job, backend, None)
    return Fitted(layers, {"network": stage}, tensors=None if job.method.train.mode == "frozen" else tensors)


ON_KERAS = {"head": head, "fine_tune": fine_tune, "augmented": on_photos, "scratch": on_photos}
