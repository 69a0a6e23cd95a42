"""Runs the backbone, once, on each photo that training and evaluation will need."""

import os

from ..core.data.dataset import Dataset
from ..core.data.reports import EmbedReport
from ..core.models.embedder import Embedder
from ..core.models.encoder import Encoder
from ..core.models.inference import needs_no_keras
from ..core.models.method import EMBEDDED_SPLITS, Method
from ..core.runtime.cluster import Cluster
from ..core.runtime.devices import Device, choose_backend, claim_device
from ..core.runtime.progress import count, log


def embed(
    dataset: Dataset, embedder: Embedder, encoder: Encoder, method: Method, cluster: Cluster
) -> EmbedReport | None:
    """A cluster's trainers share out the photos. Only the chief gets a report."""
    if cluster.me not in cluster.trainers:
        return None
    if choose_backend(method.train) == "jax":
        # JAX would take most of a GPU, on which another run may be about to train.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    needs_keras = not needs_no_keras(encoder.backbone, method.train.device)
    device = claim_device(method.train, cluster) if needs_keras else Device("OpenVINO", "cpu", "CPU", 1)
    for splits, exact in zip(EMBEDDED_SPLITS[method.recipe], (True, False), strict=True):
        examples = [example for split in splits for example in dataset.examples(split)]
        embedder.add_missing(encoder, examples, exact, cluster.rank, len(cluster.trainers))
    if len(cluster.trainers) > 1:
        log.info(f"  {cluster.me.role} {cluster.rank} embedded {count(embedder.new, 'photo')}")
    return None if cluster.rank else EmbedReport(device=str(device), encoder=encoder.key, new=embedder.new)
