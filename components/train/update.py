"""Brings an earlier head up to date with added photos, at a cost that does not grow with the history."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.data.dataset import Dataset, Example
from ..core.models.trained import NEVER, Head, TrainedModel
from ..core.store import formats
from .job import Job
from .plan import Plan
from .probe import sample_of, update_probe
from .spread import Spread
from .suspects import contradicted, worst

# Photos x classes x width. Below this, fitting on every photo takes a few seconds at most.
LEAST_WORK = 10**9
# An update learns less from a photo than a whole fit does, so one is due when the photos have grown by this share.
MOST_GROWTH = 0.1
SAMPLE = 4096


class Earlier(NamedTuple):
    """A finished training with the same settings."""

    dataset: Dataset
    trained: str
    report: dict[str, Any]


class Update(NamedTuple):
    job: Job
    """On the added photos, and on samples of the others."""
    photos: int
    """All that there are in train."""
    known: set[str]
    """Ids of the train and eval photos that the earlier training had too."""
    model: TrainedModel
    report: dict[str, Any]

    def fit_head(self, features: np.ndarray, spread: Spread) -> tuple[Head, dict[str, Any]]:
        job, stage = self.job, self.report["stages"]["head"]
        (train, held_out), is_added = job.divided(features), self._is_added(job.train)
        sample, added = train.rows(~is_added), train.rows(is_added)
        live = self.model.head[0][1] > NEVER
        kernel, bias = (part[..., live] * np.float32(self.report["temperature"]) for part in self.model.head[0])
        share = len(added.labels) / self.photos
        l2 = stage["l2"] * (1 - share) if job.model.l2 is None else job.model.l2
        epochs = Plan.of(job.settings, job.model).epochs
        probe = update_probe((kernel, bias), sample, added, share, held_out, spread, job.offsets, epochs, l2)
        return probe.head, probe.summary | {"added": len(added.labels), "whole_fit": stage["whole_fit"]}

    def suspects(self, features: np.ndarray) -> list[dict[str, Any]]:
        """The earlier head has not seen the added photos, so it can judge their labels."""
        examples = self.job.train + self.job.held_out
        added = [example for example in examples if example.id not in self.known]
        scores = self.model.log_probabilities(features[self._is_added(examples)])
        found = contradicted(added, scores, self.model.classes)
        return worst([*found, *(suspect for suspect in self.report["suspects"] if suspect["id"] in self.known)])

    def _is_added(self, examples: list[Example]) -> np.ndarray:
        return np.array([example.id not in self.known for example in examples])


def is_worth_updating(earlier: Earlier, photos: int) -> bool:
    """False if a whole fit on so many training photos is cheap, or is due."""
    whole_fit = earlier.report["stages"].get("head", {}).get("whole_fit", 0)
    if photos > whole_fit * (1 + MOST_GROWTH):
        return False
    return photos * formats.read_arrays(f"{earlier.trained}/head.npz")["kernel0"].size >= LEAST_WORK


def plan_update(earlier: Earlier, job: Job, classes: Sequence[str]) -> Update | None:
    """None if a whole fit is needed: nothing else unlearns a photo or learns a class."""
    model, photos = TrainedModel.load(earlier.trained), len(job.train)
    is_alike = (model.encoder.key, model.classes) == (job.encoder.key, list(classes))
    if not is_alike or model.live_classes != {example.label for example in job.train}:
        return None
    fitted, held_out = ({example[:2] for example in earlier.dataset.examples(split)} for split in ("train", "eval"))
    if not fitted <= {example[:2] for example in job.train}:
        return None

    random, known, chosen = np.random.default_rng([job.settings.seed, photos]), set(), []
    train_labels, eval_labels = np.split(job.labels, [photos])
    for examples, labels, before in ((job.train, train_labels, fitted), (job.held_out, eval_labels, held_out)):
        is_known = np.array([example[:2] in before for example in examples])
        rows = random.permutation(np.flatnonzero(is_known))
        known |= {examples[row].id for row in rows}
        chosen.append(np.union1d(rows[sample_of(labels[rows], SAMPLE)], np.flatnonzero(~is_known)))
    smaller = job._replace(
        train=[job.train[row] for row in chosen[0]],
        held_out=[job.held_out[row] for row in chosen[1]],
        labels=job.labels[np.concatenate([chosen[0], photos + chosen[1]])],
    )
    return Update(smaller, photos, known, model, earlier.report)
