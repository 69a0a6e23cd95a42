"""The chain: what each step's output depends on, and how to make it.

Components are imported where they are used, so that a step with nothing to do loads no heavy library.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..components.buckets import Buckets
from ..components.digests import digest
from ..components.errors import InputError
from ..components.progress import count
from . import publishing, training
from .runs import Run


class Step(NamedTuple):
    key: Callable[[Run], str] | None
    """A digest of all that decides the output. None for a step that must look at the world again each time."""
    execute: Callable[[Run, str], Any]
    describe: Callable[[dict[str, Any]], str]


def _convert(run: Run, output: str) -> Any:
    from ..components.convert import convert

    if run.listing is None:
        raise InputError(f"The listing of run {run.record.id} is gone. Run its convert step again.")
    config, entries = run.config, run.listing.entries
    buckets = Buckets.of(config.split, (entry.split for entry in entries))
    return convert(entries, run.store, output, config.convert, config.beam, buckets, config.geometry.decoded_side)


def _split(run: Run, output: str) -> Any:
    from ..components.split import split

    return split(run.output("convert"), run.store, output, run.config.split)


def class_order(known: Sequence[str], present: Sequence[str]) -> list[str]:
    """The served model's classes keep their ids, even if one before them has lost its photos. New ones follow."""
    if set(known).isdisjoint(present):
        return list(present)
    order = list(dict.fromkeys([*known, *present]))
    while order[-1] not in present:
        order.pop()
    return order


def _transform_arguments(run: Run) -> tuple[Any, ...]:
    config, standardize = run.config, run.config.image.standardize
    if standardize == "auto":
        standardize = "dataset" if config.train.mode == "scratch" else "backbone"
    return class_order(run.record.known_classes, list(run.report("split")["classes"])), config.geometry, standardize


def _transform(run: Run, output: str) -> Any:
    from ..components.transform import picture_of, transform
    from .early_embedding import embedding_early

    classes, geometry, standardization = _transform_arguments(run)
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
    "convert": Step(
        lambda run: digest(run.record.listing, run.config.convert, run.config.geometry.decoded_side),
        _convert,
        _photo_counts,
    ),
    "split": Step(
        lambda run: digest(run.key("convert"), run.config.split),
        _split,
        lambda report: ", ".join(f"{number:,} {name}" for name, number in report["splits"].items()),
    ),
    "transform": Step(
        lambda run: digest(run.report("split")["content"]["train"], _transform_arguments(run)),
        _transform,
        lambda report: count(sum(map(bool, report["counts"])), "class", "classes"),
    ),
    "train": Step(
        training.key,
        training.execute,
        lambda report: f"{report['device']}, {count(report['embedded'], 'photo')} embedded",
    ),
    "evaluate": Step(
        lambda run: digest(run.key("train"), run.report("split")["content"]["test"]),
        _evaluate,
        lambda report: f"accuracy {report['accuracy']:.1%}",
    ),
    "export": Step(
        lambda run: digest(run.key("train"), run.config.export),
        _export,
        lambda report: f"checked on {count(report['checked'], 'photo')}",
    ),
    "publish": Step(
        None,
        publishing.execute,
        lambda report: report["outcome"].replace("_", " "),
    ),
}
