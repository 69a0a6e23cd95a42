"""The chain up to the export: what each step's output depends on, and how to make it.

Components are imported where they are used, so that a step with nothing to do loads no heavy library.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..components.core.data.buckets import SPLITS
from ..components.core.data.dataset import Dataset
from ..components.core.runtime.progress import count
from ..components.core.store.digests import result_key
from .runs import analysis, lineage
from .runs.run import Run
from .wiring import converting, training


class Step(NamedTuple):
    key: Callable[[Run], str]
    """A digest of all that decides the output."""
    execute: Callable[[Run, str], Any]
    describe: Callable[[dict[str, Any]], str]
    check: Callable[[Run, str], None] | None = None
    """For an output that points into the shared caches. Raises `DamagedFile` if they no longer hold that."""


def _split(run: Run, output: str) -> Any:
    from ..components.split import split

    return split(run.output("convert"), run.store, output, run.config.split)


def _check_shards(run: Run, output: str) -> None:
    dataset = Dataset(output, run.store)
    run.store.require({example.shard for name in SPLITS for example in dataset.examples(name)})


def _transform(run: Run, output: str) -> Any:
    from ..components.transform import picture_of, transform
    from .wiring.early_embedding import embedding_early

    classes, geometry, standardization = analysis.arguments(run)
    picture = None if standardization == "dataset" else picture_of(geometry, standardization)
    with embedding_early(run, picture) as embedded:
        report = transform(run.dataset, output, classes, geometry, standardization)
    return report._asdict() | {"embedded": embedded.item()}


def _evaluate(run: Run, output: str) -> Any:
    from ..components.evaluate import evaluate

    return evaluate(run.dataset, run.output("train"), run.embeddings, output)


def _export(run: Run, output: str) -> Any:
    from ..components.export import export

    transformed, trained, evaluated = map(run.output, ("transform", "train", "evaluate"))
    return export(run.dataset, transformed, trained, evaluated, output, run.config.export)


def _photo_counts(report: dict[str, Any]) -> str:
    return ", ".join(f"{number:,} {status.replace('_', ' ')}" for status, number in report["images"].items() if number)


STEPS = {
    "convert": Step(converting.key, converting.execute, _photo_counts, converting.check_records),
    "split": Step(
        lambda run: result_key(("near_duplicates", "split"), run.key("convert"), run.config.split),
        _split,
        lambda report: ", ".join(f"{number:,} {name}" for name, number in report["splits"].items()),
        _check_shards,
    ),
    "transform": Step(
        lambda run: analysis.key(run, "graph"),
        _transform,
        lambda report: count(sum(map(bool, report["counts"])), "class", "classes"),
    ),
    "train": Step(
        lineage.key,
        training.execute,
        lambda report: f"{report['device']}, {count(report['embedded'], 'photo')} embedded",
    ),
    "evaluate": Step(
        lambda run: result_key(("evaluate",), run.model, run.report("split")["content"]["test"]),
        _evaluate,
        lambda report: f"accuracy {report['accuracy']:.1%}",
    ),
    "export": Step(
        lambda run: result_key(("export",), run.model, run.key("transform"), run.config.export),
        _export,
        lambda report: f"checked on {count(report['checked'], 'photo')}",
    ),
}
