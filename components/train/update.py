"""Brings an earlier head up to date with added photos, at a cost that does not grow with the history."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple, cast

import numpy as np

from ..core.data.dataset import labels_by_id
from ..core.data.reports import ProbeStage, TrainReport
from ..core.models.trained import NEVER, TrainedModel
from ..core.store import formats
from .job import Earlier, Fitted, Job
from .plan import EPOCHS
from .probe import Fitting, Spread, sample_of, update_probe
from .suspects import contradicted, worst

# Photos x classes x width. Below this, fitting on every photo takes a few seconds at most.
LEAST_WORK = 10**9
# An update learns less from a photo than a whole fit does, so one is due when the photos have grown by this share.
MOST_GROWTH = 0.1
SAMPLE = 4096


class Update(NamedTuple):
    job: Job
    """On the added photos, and on samples of the others."""
    photos: int
    """All that there are in train."""
    known: set[str]
    """Ids of the train and eval photos that the earlier training had too."""
    model: TrainedModel
    report: TrainReport

    def fit(self) -> Fitted:
        job, before = self.job, cast(ProbeStage, self.report.stages["head"])
        features, examples = job.features(), job.train + job.held_out
        is_added = np.array([example.id not in self.known for example in examples])
        (train, held_out), is_added_to_train = job.divided(features), is_added[: len(job.train)]
        sample, added = train.rows(~is_added_to_train), train.rows(is_added_to_train)
        (kernel, bias), temperature = self.model.head[0], np.float32(self.report.temperature)
        start = [(kernel[:, bias > NEVER] * temperature, bias[bias > NEVER] * temperature)]
        share, epochs = len(added.labels) / self.photos, job.method.train.epochs or EPOCHS["frozen"]
        l2 = before.l2 * (1 - share) if job.method.model.l2 is None else job.method.model.l2
        fitting = Fitting(held_out, Spread(train.features), job.offsets, epochs)
        head, stage = update_probe(start, sample, added, share, fitting, l2)
        stage = stage.model_copy(update={"added": len(added.labels), "whole_fit": before.whole_fit})

        # The earlier head has not seen the added photos, so it can judge their labels.
        scores = self.model.log_probabilities(features[is_added])
        suspects = contradicted(list(compress(examples, is_added)), scores, self.model.classes)
        suspects += [suspect for suspect in self.report.suspects if suspect.id in self.known]
        return Fitted(head, {"head": stage}, worst(suspects), held_out)


def is_worth_updating(earlier: Earlier, photos: int) -> bool:
    """False if a whole fit on so many training photos is cheap, or is due."""
    stage = earlier.report.stages.get("head")
    if not isinstance(stage, ProbeStage) or photos > stage.whole_fit * (1 + MOST_GROWTH):
        return False
    return photos * formats.read_arrays(f"{earlier.trained}/head.npz")["kernel0"].size >= LEAST_WORK


def plan_update(earlier: Earlier, job: Job, classes: Sequence[str]) -> Update | None:
    """None if a whole fit is needed: nothing else unlearns a photo or learns a class."""
    model, photos = TrainedModel.load(earlier.trained), len(job.train)
    is_alike = (model.encoder.key, model.classes) == (job.encoder.key, list(classes))
    if not is_alike or model.live_classes != {example.label for example in job.train}:
        return None
    fitted, held_out = (labels_by_id(earlier.dataset.examples(split)) for split in ("train", "eval"))
    if not fitted.items() <= labels_by_id(job.train).items():
        return None

    random, known, samples = np.random.default_rng([job.method.train.seed, photos]), set(), []
    for examples, before in ((job.train, fitted), (job.held_out, held_out)):
        is_known = np.array([before.get(example.id) == example.label for example in examples])
        rows = random.permutation(np.flatnonzero(is_known))
        known |= {examples[row].id for row in rows}
        chosen = np.union1d(rows[sample_of(job.labels(examples)[rows], SAMPLE)], np.flatnonzero(~is_known))
        samples.append([examples[row] for row in chosen])
    return Update(job._replace(train=samples[0], held_out=samples[1]), photos, known, model, earlier.report)
