"""`train.effort=thorough`: finds the views that suit the photos, by cross-validating the default head on a sample."""

import functools

import numpy as np

from ...core.data.dataset import Example
from ...core.data.related import clues_of, related_groups
from ...core.data.reports import Attempt, Choice
from ...core.models.encoder import Encoder
from ...core.models.views import View, joined, own_width
from ...core.runtime.progress import log
from ..job import Job
from ..kernel.search import CLEAR_GAIN, START, search, searched_rows
from ..kernel.space import Sample
from ..sampling import sample_of
from .candidates import further_views, usual_view
from .rounds import Round, choose, shortlist

FIRST_ROUND_PHOTOS = 384


def choose_views(job: Job) -> tuple[Encoder, Choice]:
    """The encoder with the best views, for which every photo is now embedded. No test photo has a say."""
    fitted, records, attempts = sorted(job.train + job.held_out), job.dataset.store.records(), []
    many = [fitted[row] for row in searched_rows(job.labels(fitted))]
    few = [many[row] for row in sample_of(job.labels(many), FIRST_ROUND_PHOTOS)]
    usual, further = usual_view(job.encoder), further_views(job.encoder, [records[one.id] for one in many])
    first = _round(job, few, usual, attempts)
    shortlisted = shortlist(usual, further, first)
    views = choose(shortlisted, first if few == many else _round(job, many, shortlisted[0], attempts))

    encoder = job.encoder.through(*views)
    if len(views) > 1:
        # The sample has been through each view already.
        job.embedder.store.add(encoder, [one.id for one in many], _features(job, views, many), exact=False)
    _embed(job, encoder, fitted)
    _embed(job, encoder, job.dataset.examples("test"), exact=True)
    return encoder, Choice(views=list(map(str, views)), attempts=attempts, marks=job.dataset.marks())


def _round(job: Job, examples: list[Example], base: View, attempts: list[Attempt]) -> Round:
    """`base` shows which photos are related, so that all views are judged on the same groups."""
    labels, embeddings = job.labels(examples), _features(job, (base,), examples)
    sketches = Sample(embeddings, own_width([base])).sketched(START.last_layer)[1]
    groups = related_groups(clues_of(examples, job.dataset, sketches))

    @functools.cache
    def loss(views: tuple[View, ...]) -> float:
        features, names = _features(job, views, examples), list(map(str, views))
        shape, trials = search(Sample(features, own_width(views)), features, labels, groups)
        kept = next(trial for trial in trials if trial.shape == shape)
        attempts.append(Attempt(views=names, photos=len(examples), loss=kept.loss, accuracy=kept.accuracy))
        if not job.cluster.rank:
            log.info(f"  loss {kept.loss:.3f} on {len(examples):,} photos with {' + '.join(names)}")
        return kept.loss

    return Round(loss, CLEAR_GAIN / len(np.unique(groups)))


def _features(job: Job, views: tuple[View, ...], examples: list[Example]) -> np.ndarray:
    """Each view's are stored apart, so that they serve every attempt, and a run that is started again."""
    each = []
    for encoder in map(job.encoder.through, views):
        _embed(job, encoder, examples)
        each.append(job.embedder.features(encoder, examples, exact=False))
    return joined(views, each, np.concatenate)


def _embed(job: Job, encoder: Encoder, examples: list[Example], exact: bool = False) -> None:
    job.embedder.add_missing(encoder, examples, exact, job.cluster.rank, len(job.cluster.trainers))
