"""Connects a run to its backbone: embedding photos with it, and training on it."""

from ...components.core.data.reports import ConvertReport, EmbedReport, SplitReport, TrainReport, TransformReport
from ...components.core.models.encoder import FEATURE_CODE
from ...components.core.models.method import EMBEDDED_SPLITS
from ...components.core.models.weights import fetch_weights
from ...components.core.runtime.progress import log
from ...components.core.serving.saved_model import TRAINED_FOLDER
from ...components.core.store import locations
from ...components.core.store.keys import result_key
from ..runs import lineage
from ..runs.kept_choice import kept_choice
from ..runs.outputs import read_manifest, whole_manifest
from ..runs.run import Run
from . import converting


def embed_key(run: Run) -> str:
    splits, train = EMBEDDED_SPLITS[run.config.method.recipe], run.config.train
    content, thorough = run.report(SplitReport).content, ["thorough"] if train.effort == "thorough" else []
    return result_key(FEATURE_CODE, lineage.encoder(run).key, content, splits, train.backend, train.device, *thorough)


def embed(run: Run, output: str) -> EmbedReport | None:
    from ...components.embed import embed

    return embed(run.dataset, run.embedder(), lineage.encoder(run), run.config.method, run.cluster)


def check_embeddings(run: Run, output: str) -> None:
    exact, rough = EMBEDDED_SPLITS[run.config.method.recipe]
    examples = [example for split in (*exact, *rough) for example in run.dataset.examples(split)]
    if encoder := read_manifest(output, EmbedReport).report.encoder:
        run.embedder().store.require(encoder, examples)


def fetch_weights_early(run: Run) -> None:
    if run.facts.steps or run.config.train.mode == "scratch":
        return
    if not whole_manifest(run.output("convert", converting.key(run)), ConvertReport):
        fetch_weights(run.config.model.backbone, run.config.model.weights)


def note_start(run: Run, output: str) -> None:
    """The checkpoints stay, to be resumed from. The entry tells `clean` that this run is working on them."""
    if not run.facts.has_finished("train"):
        run.facts.steps["train"] = {"key": locations.name(output), "seconds": 0, "reused": False}
    run.save()


def train(run: Run, output: str) -> TrainReport | None:
    from ...components.core.models.trained import TrainedModel
    from ...components.train import train
    from ...components.train.job import Start

    start, recipe = Start(lineage.encoder(run)), lineage.recipe(run)
    if folder := lineage.served_backbone(run):
        log.info(f"  starting from served version {run.facts.served_number}")
        start = start._replace(seen=frozenset(TrainedModel.load(f"{folder}/{TRAINED_FOLDER}").seen))
    if kept := kept_choice(run, recipe):
        start = start._replace(choice=kept.choice)
    # Only a key that names a base may stand for a head that was updated from it.
    if run.key("train") != recipe:
        start = start._replace(earlier=lineage.served_head(run))
    analysed = run.report(TransformReport)
    report = train(run.dataset, analysed, run.embedder(), start, run.config.method, output, run.cluster)
    return report.model_copy(update={"recipe": recipe}) if report else None
