"""Connects a run to its training."""

from ...components.core.data.reports import TrainReport, TransformReport
from ...components.core.runtime.progress import log
from ...components.core.serving.saved_model import TRAINED_FOLDER
from ...components.core.store import storage
from ..runs import lineage
from ..runs.run import Run


def note_start(run: Run, output: str) -> None:
    """The checkpoints stay, to be resumed from. The entry tells `clean` that this run is working on them."""
    if not run.facts.has_finished("train"):
        run.facts.steps["train"] = {"key": storage.name(output), "seconds": 0, "reused": False}
    run.save()


def make(run: Run, output: str) -> TrainReport | None:
    from ...components.core.models.trained import TrainedModel
    from ...components.train import train
    from ...components.train.job import Start

    start, recipe = Start(lineage.encoder(run)), lineage.recipe(run)
    if folder := lineage.served_backbone(run):
        log.info(f"  starting from served version {run.facts.served_number}")
        start = start._replace(seen=frozenset(TrainedModel.load(f"{folder}/{TRAINED_FOLDER}").seen))
    # Only a key that names a base may stand for a head that was updated from it.
    if run.key("train") != recipe:
        start = start._replace(earlier=lineage.served_head(run))
    analysed = run.report(TransformReport)
    report = train(run.dataset, analysed, run.embedder(), start, run.config.method, output, run.cluster)
    return report.model_copy(update={"recipe": recipe}) if report else None
