"""Connects a run to the backbone that it starts from."""

from ...components.core.data.reports import ConvertReport, EmbedReport, SplitReport
from ...components.core.models.encoder import FEATURE_CODE
from ...components.core.models.method import EMBEDDED_SPLITS
from ...components.core.models.weights import fetch_weights
from ...components.core.store.digests import result_key
from ..runs import lineage
from ..runs.outputs import whole_manifest
from ..runs.run import Run
from . import converting


def key(run: Run) -> str:
    splits, train = EMBEDDED_SPLITS[run.config.method.recipe], run.config.train
    content = run.report(SplitReport).content
    return result_key(FEATURE_CODE, lineage.encoder(run).key, content, splits, train.backend, train.device)


def make(run: Run, output: str) -> EmbedReport | None:
    from ...components.embed import embed

    return embed(run.dataset, run.embedder(), lineage.encoder(run), run.config.method, run.cluster)


def fetch_weights_early(run: Run) -> None:
    if run.facts.steps or run.config.train.mode == "scratch":
        return
    if not whole_manifest(run.output("convert", converting.key(run)), ConvertReport):
        fetch_weights(run.config.model.backbone, run.config.model.weights)
