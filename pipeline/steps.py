"""The chain: what each step needs, what its output depends on, and how it is made.

A key names the kinds of code whose versions it follows, and then the step's inputs.
"""

from ..components.core.data.reports import (
    ConvertReport,
    EmbedReport,
    EvaluateReport,
    ExportReport,
    SplitReport,
    TrainReport,
    TransformReport,
    Verdict,
)
from ..components.core.models.encoder import TRAINED_FILES, TUNED_BACKBONE
from ..components.core.store.digests import result_key
from .config import Config
from .runs import analysis, lineage
from .runs.step import Step
from .wiring import calls, converting, embedding, publishing, training

STEPS = {
    "convert": Step(
        ConvertReport,
        needs=lambda config: [],
        key=converting.key,
        make=converting.make,
        prepare=converting.keep_old_index,
        check=converting.check_records,
        defining=("index.csv",),
    ),
    "split": Step(
        SplitReport,
        needs=lambda config: ["convert"],
        key=lambda run: result_key(("near_duplicates", "split"), run.key("convert"), run.config.split),
        make=calls.split,
        check=calls.check_shards,
        defining=("index.csv",),
    ),
    "transform": Step(
        TransformReport,
        needs=lambda config: ["split"],
        key=lambda run: analysis.key(run, "graph"),
        make=calls.transform,
        settled_by="export",
    ),
    "embed": Step(
        EmbedReport,
        needs=lambda config: ["transform"] if config.image.standardize == "dataset" else ["split"],
        key=embedding.key,
        make=embedding.make,
        check_first=embedding.fetch_weights_early,
        uses_workers=lambda config: config.method.recipe != "scratch",
    ),
    "train": Step(
        TrainReport,
        needs=lambda config: ["transform"] if config.method.recipe == "scratch" else ["transform", "embed"],
        key=lineage.key,
        make=training.make,
        prepare=training.note_start,
        defining=(*TRAINED_FILES, TUNED_BACKBONE),
        uses_workers=lambda config: config.method.recipe != "probe",
    ),
    "evaluate": Step(
        EvaluateReport,
        needs=lambda config: ["train"],
        key=lambda run: result_key(("evaluate",), run.model, run.report(SplitReport).content["test"]),
        make=calls.evaluate,
    ),
    "export": Step(
        ExportReport,
        needs=lambda config: ["evaluate"],
        key=lambda run: result_key(("export",), run.model, run.key("transform"), run.config.export),
        make=calls.export,
    ),
    "publish": Step(Verdict, needs=lambda config: ["export"], key=None, make=publishing.judge),
}


def waves(until: str, config: Config) -> list[list[Step]]:
    """`until` and all that it needs, in order. The steps of one wave need nothing of each other."""
    depths: dict[str, int] = {}

    def depth_of(name: str) -> int:
        depths[name] = max((depth_of(need) + 1 for need in STEPS[name].needs(config)), default=0)
        return depths[name]

    return [[step for step in STEPS.values() if depths.get(step.name) == depth] for depth in range(depth_of(until) + 1)]
