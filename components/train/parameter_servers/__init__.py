"""Asynchronous training on TensorFlow: servers hold the weights, and the chief hands out steps to the workers."""

from typing import Any

from ...core.runtime.devices import claim_device
from ...core.settings import TrainSettings
from .. import stepwise
from ..job import Job
from .checkpoint_scores import score_checkpoints
from .server import serve


def assist(job: Job) -> None:
    """Be a parameter server, one of its workers, or the evaluator."""
    role, recipe, stages = job.cluster.me.role, job.method.recipe, []
    device: Any = {"worker": job.method.train.device, "ps": "cpu", "evaluator": "auto"}[role]
    claim_device(TrainSettings(backend="tensorflow", device=device), job.cluster)
    if role != "ps" and (recipe == "head" or (recipe == "fine_tune" and not job.method.has_plain_head)):
        features = job.features()
        stages.append(("head", stepwise.head_feed(job, features, None), lambda: stepwise.head_model(job, features)))
    if role != "ps" and recipe != "head":
        stages.append(("network", stepwise.photo_feed(job, None), lambda: stepwise.network(job, None)[0]))
    if role == "evaluator":
        score_checkpoints(job.cluster, job.output, stages)
    else:
        serve(job.cluster, [feed for _, feed, _ in stages])
