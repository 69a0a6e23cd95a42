"""What a training starts from: the analysis, the backbone and the served model, and the keys that say so."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...components.core.data.reports import SplitReport, TrainReport, TransformReport
from ...components.core.models.encoder import FEATURE_CODE, Encoder
from ...components.core.photos.picture import Geometry, Picture, Standardization
from ...components.core.runtime.user_code import source_digest
from ...components.core.serving.saved_model import description
from ...components.core.serving.versions import Version
from ...components.core.store.keys import code_tag, digest, result_key
from .facts import readable_facts
from .kept_choice import kept_choice
from .outputs import whole_manifest
from .run import Run

if TYPE_CHECKING:
    from ...components.train.job import Earlier


def class_order(known: Sequence[str], present: Sequence[str]) -> list[str]:
    """The served model's classes keep their ids, even if one before them has lost its photos. New ones follow."""
    if set(known).isdisjoint(present):
        return list(present)
    order = list(dict.fromkeys([*known, *present]))
    while order[-1] not in present:
        order.pop()
    return order


def analysis(run: Run) -> tuple[list[str], Geometry, Standardization]:
    config, standardize = run.config, run.config.image.standardize
    if standardize == "auto":
        standardize = "dataset" if config.train.mode == "scratch" else "backbone"
    return class_order(run.facts.known_classes, list(run.report(SplitReport).classes)), config.geometry, standardize


def analysis_key(run: Run, *more_code: str) -> str:
    """Training depends on what is analysed, and not on the graph that is built from it."""
    return result_key(("decode", "analysis", *more_code), run.report(SplitReport).content["train"], analysis(run))


def _picture(run: Run) -> Picture:
    """Only a data set's own statistics have to wait for the analysis."""
    _, geometry, standardization = analysis(run)
    if standardization == "dataset":
        return run.report(TransformReport).picture
    return Picture.of(geometry, standardization)


def recipe(run: Run) -> str:
    """Digest of the data and the settings, whatever weights the training starts from."""
    config = run.config
    # Turning `incremental` off must not reuse an updated head.
    neutral = {"retries", "checkpoint_seconds", *(["incremental"] if config.train.incremental else [])}
    return result_key(
        ("train", *FEATURE_CODE),
        analysis_key(run),
        run.report(SplitReport).content["eval"],
        run.report(SplitReport).families.get("fitted"),
        config.model.model_dump(exclude={"weights"}),
        run.weights_identity,
        config.augment,
        config.train.model_dump(exclude=neutral),
        [source_digest(name) for name in config.train.callbacks],
    )


def key(run: Run) -> str:
    """The recipe, and what training starts from: the served model, or an earlier run's choice of views."""
    ours = recipe(run)
    # A repeat has the base that it had, and need not load the training code to find that out.
    trained = run.facts.has_finished("train") and whole_manifest(run.output("train"), TrainReport)
    if trained and trained.report.recipe == ours:
        return run.key("train")
    base = digest(ours, encoder(run).key) if kept_choice(run, ours) else ours
    if (served := _served(run)) is None:
        return base
    # With nothing new, the served model is the result already. It must not be trained further on every rerun.
    theirs = served.training["key"]
    if served.training["recipe"] == ours and whole_manifest(run.output("train", theirs), TrainReport):
        return theirs
    return digest(base, served.model) if served_backbone(run) or served_head(run) else base


def encoder(run: Run) -> Encoder:
    """The backbone as training finds it: the served model's, or else with the config's weights."""
    model, current = run.config.model, {"picture": _picture(run), "code": code_tag(*FEATURE_CODE)}
    if folder := served_backbone(run):
        return description(folder).encoder.model_copy(update=current)
    ours = Encoder(backbone=model.backbone, weights=model.weights, weights_identity=run.weights_identity, **current)
    kept = kept_choice(run, recipe(run))
    return ours.through(*kept.views) if kept else ours


def served_backbone(run: Run) -> str | None:
    """The folder of the served model, if fine-tuning is to start from it."""
    number, is_asked = run.facts.served_number, run.config.train.from_served
    return run.serving.folder(number) if is_asked and number and not why_not_from_served(run) else None


def why_not_from_served(run: Run) -> str:
    """A notice if `train.from_served` is set and cannot be followed. The first model needs none."""
    number, served, backbone = run.facts.served_number, _served(run), run.config.model.backbone
    if not run.config.train.from_served or number is None:
        return ""
    if served is None:
        cause = "has been removed"
    elif served.data_day > run.facts.data_day:
        cause = f"has seen later photos, up to {served.data_day}"
    elif (theirs := description(run.serving.folder(number)).encoder.backbone) != backbone:
        cause = f"has the backbone {theirs}"
    else:
        return ""
    return f"train.from_served is not followed, since version {number} {cause}. Training starts from {backbone}."


def served_head(run: Run) -> "Earlier | None":
    """The served model's training, if its head is worth updating: same settings, no later day, and still whole."""
    config, served = run.config, _served(run)
    if not (served and config.train.incremental and config.train.mode == "frozen"):
        return None
    facts = readable_facts(config.workdir, served.run)
    if not (facts and facts.has_finished("train")) or facts.data_day > run.facts.data_day:
        return None
    if any(facts.settings.get(section) != run.facts.settings[section] for section in ("model", "train", "augment")):
        return None
    before = Run(config, facts)
    trained = whole_manifest(before.output("train"), TrainReport)
    if not (trained and whole_manifest(before.output("split"), SplitReport)):
        return None
    # The folder may have been made again, and an old release's run may have been overwritten.
    if (before.key("train"), trained.content) != (served.training["key"], served.training.get("content", "")):
        return None
    from ...components.train.job import Earlier
    from ...components.train.update import is_worth_updating

    earlier = Earlier(before.dataset, before.output("train"), trained.report)
    sizes = run.report(SplitReport).splits
    return earlier if is_worth_updating(earlier, sizes["train"] + sizes["eval"]) else None


def _served(run: Run) -> Version | None:
    """What was served when the run began, unless it has been removed since."""
    number = run.facts.served_number
    return run.serving.version(number) if number is not None and run.serving.has(number) else None
