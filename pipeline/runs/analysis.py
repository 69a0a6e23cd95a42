"""What the transform step analyses. Training depends on this, and not on the graph that is built from it."""

from collections.abc import Sequence

from ...components.core.data.reports import SplitReport, TransformReport
from ...components.core.photos.picture import Geometry, Picture, Standardization
from ...components.core.store.digests import result_key
from .run import Run


def class_order(known: Sequence[str], present: Sequence[str]) -> list[str]:
    """The served model's classes keep their ids, even if one before them has lost its photos. New ones follow."""
    if set(known).isdisjoint(present):
        return list(present)
    order = list(dict.fromkeys([*known, *present]))
    while order[-1] not in present:
        order.pop()
    return order


def arguments(run: Run) -> tuple[list[str], Geometry, Standardization]:
    config, standardize = run.config, run.config.image.standardize
    if standardize == "auto":
        standardize = "dataset" if config.train.mode == "scratch" else "backbone"
    return class_order(run.facts.known_classes, list(run.report(SplitReport).classes)), config.geometry, standardize


def key(run: Run, *more_code: str) -> str:
    return result_key(("decode", "analysis", *more_code), run.report(SplitReport).content["train"], arguments(run))


def picture(run: Run) -> Picture:
    """Only a data set's own statistics have to wait for the analysis."""
    _, geometry, standardization = arguments(run)
    return (
        run.report(TransformReport).picture if standardization == "dataset" else Picture.of(geometry, standardization)
    )
