"""Runs the backbone, once, on each photo that training and evaluation will need."""

from ..core.data.dataset import Dataset
from ..core.data.reports import EmbedReport
from ..core.models.embedder import Embedder
from ..core.models.encoder import Encoder
from ..core.models.inference import claim_for_embedding
from ..core.models.method import EMBEDDED_SPLITS, Method
from ..core.runtime.cluster import Cluster
from ..core.runtime.progress import count, log


def embed(
    dataset: Dataset, embedder: Embedder, encoder: Encoder, method: Method, cluster: Cluster
) -> EmbedReport | None:
    """A cluster's trainers share out the photos. Only the chief gets a report."""
    if cluster.me not in cluster.trainers:
        return None
    device = claim_for_embedding(encoder, method.train, cluster)
    if method.has_to_choose(encoder):
        return None if cluster.rank else EmbedReport(device=str(device), encoder="", new=0)
    for splits, exact in zip(EMBEDDED_SPLITS[method.recipe], (True, False), strict=True):
        examples = [example for split in splits for example in dataset.examples(split)]
        embedder.add_missing(encoder, examples, exact, cluster.rank, len(cluster.trainers))
    if len(cluster.trainers) > 1:
        log.info(f"  {cluster.me.role} {cluster.rank} embedded {count(embedder.new, 'photo')}")
    return None if cluster.rank else EmbedReport(device=str(device), encoder=encoder.key, new=embedder.new)
