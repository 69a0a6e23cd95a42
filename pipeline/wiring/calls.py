"""The steps that only need their locations. Each imports its work when it has some to do."""

from ...components.core.data.dataset import SPLITS, Dataset
from ...components.core.data.reports import EvaluateReport, ExportReport, SplitReport, TransformReport
from ...components.core.store.keys import result_key
from ..runs import lineage
from ..runs.run import Run
from . import trusted_images


def split_key(run: Run) -> str:
    inputs = run.key("convert"), run.config.split, *trusted_images.listing_digest(run)
    return result_key(("near_duplicates", "split"), *inputs)


def split(run: Run, output: str) -> SplitReport:
    from ...components.split import split

    trusted = {photo.id for photo in trusted_images.converted(run, run.facts.known_classes)}
    return split(run.output("convert"), run.store, output, run.config.split, trusted)


def check_shards(run: Run, output: str) -> None:
    dataset = Dataset(output, run.store)
    run.store.require({example.shard for name in SPLITS for example in dataset.examples(name)})


def transform(run: Run, output: str) -> TransformReport:
    from ...components.transform import transform

    return transform(run.dataset, output, *lineage.analysis(run))


def evaluate_key(run: Run) -> str:
    splits = run.report(SplitReport)
    held_out = splits.content["test"], splits.families.get("all"), splits.is_test_given
    return result_key(("evaluate",), run.model, run.key("train"), held_out)


def evaluate(run: Run, output: str) -> EvaluateReport:
    from ...components.evaluate import evaluate

    return evaluate(run.dataset, run.output("train"), run.embedder(), output, run.report(SplitReport).is_test_given)


def export(run: Run, output: str) -> ExportReport:
    from ...components.export import export

    transformed, trained, evaluated = map(run.output, ("transform", "train", "evaluate"))
    return export(run.dataset, transformed, trained, evaluated, output, run.config.export)
