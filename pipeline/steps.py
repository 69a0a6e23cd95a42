"""The chain: what each step needs, what its output depends on, and how it is made.

A key names the kinds of code whose versions it follows, and then the step's inputs.
"""

from ..components.core.data import reports
from ..components.core.models.encoder import TRAINED_FILES, TUNED_BACKBONE
from ..components.core.store.keys import result_key
from .config import Config
from .runs import lineage
from .runs.step import Step
from .wiring import calls, converting, publishing, training

STEPS = {
    "convert": Step(
        reports.ConvertReport,
        needs=lambda config: [],
        key=converting.key,
        make=converting.make,
        prepare=lambda run, output: None,  # The old index tells a recorded run which photos were its own.
        check=converting.check_records,
        defining=("index.csv",),
    ),
    "split": Step(
        reports.SplitReport,
        needs=lambda config: ["convert"],
        key=calls.split_key,
        make=calls.split,
        check=calls.check_shards,
        defining=("index.csv",),
    ),
    "transform": Step(
        reports.TransformReport,
        needs=lambda config: ["split"],
        key=lambda run: lineage.analysis_key(run, "graph"),
        make=calls.transform,
        settled_by="export",
    ),
    "embed": Step(
        reports.EmbedReport,
        needs=lambda config: ["transform"] if config.image.standardize == "dataset" else ["split"],
        key=training.embed_key,
        make=training.embed,
        check=training.check_embeddings,
        check_first=training.fetch_weights_early,
        uses_workers=lambda config: config.method.recipe != "scratch",
    ),
    "train": Step(
        reports.TrainReport,
        needs=lambda config: ["transform"] if config.method.recipe == "scratch" else ["transform", "embed"],
        key=lineage.key,
        make=training.train,
        prepare=training.note_start,
        defining=(*TRAINED_FILES, TUNED_BACKBONE),
        uses_workers=lambda config: (
            config.method.recipe not in ("kernel", "probe") or config.train.effort != "standard"
        ),
    ),
    "evaluate": Step(
        reports.EvaluateReport,
        needs=lambda config: ["train"],
        key=calls.evaluate_key,
        make=calls.evaluate,
    ),
    "export": Step(
        reports.ExportReport,
        needs=lambda config: ["evaluate"],
        key=lambda run: result_key(("export",), run.model, run.key("transform"), run.config.export),
        make=calls.export,
    ),
    "publish": Step(reports.Verdict, needs=lambda config: ["export"], key=None, make=publishing.judge),
}


def waves(until: str, config: Config) -> list[list[Step]]:
    """`until` and all that it needs, in order. The steps of one wave need nothing of each other."""
    depths: dict[str, int] = {}

    def depth_of(name: str) -> int:
        depths[name] = max((depth_of(need) + 1 for need in STEPS[name].needs(config)), default=0)
        return depths[name]

    return [[step for step in STEPS.values() if depths.get(step.name) == depth] for depth in range(depth_of(until) + 1)]
