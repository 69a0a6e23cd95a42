"""What a training starts from, and the key that says so."""

from typing import TYPE_CHECKING

from ...components.core.models.encoder import FEATURE_CODE
from ...components.core.models.weights import weights_identity
from ...components.core.runtime.user_code import source_digest
from ...components.core.serving.saved_model import TRAINED_FOLDER, description
from ...components.core.serving.versions import Version
from ...components.core.store.digests import digest, result_key
from . import analysis
from .outputs import whole_manifest
from .run import Run, readable_record

if TYPE_CHECKING:
    from ...components.train.update import Earlier


def recipe(run: Run) -> str:
    """Digest of the data and the settings, whatever weights the training starts from."""
    config = run.config
    # Turning `incremental` off must not reuse an updated head.
    neutral = {"retries", "checkpoint_seconds", *(["incremental"] if config.train.incremental else [])}
    return result_key(
        ("train", *FEATURE_CODE),
        analysis.key(run),
        run.report("split")["content"]["eval"],
        config.model.model_dump(exclude={"weights"}),
        weights_identity(config.model.backbone, config.model.weights),
        config.augment,
        config.train.model_dump(exclude=neutral),
        [source_digest(name) for name in config.train.callbacks],
    )


def key(run: Run) -> str:
    """The recipe, and the served model if training starts from that."""
    ours = recipe(run)
    # A repeat has the base that it had, and need not load the training code to find that out.
    trained = run.record.has_finished("train") and whole_manifest(run.output("train"), "train")
    if trained and trained["report"].get("recipe") == ours:
        return run.key("train")
    if (served := _served(run)) is None:
        return ours
    # With nothing new, the served model is the result already. It must not be trained further on every rerun.
    if served.training["recipe"] == ours and whole_manifest(run.output("train", served.training["key"]), "train"):
        return served.training["key"]
    return digest(ours, served.model) if served_backbone(run) or served_head(run) else ours


def served_backbone(run: Run) -> str | None:
    """The folder of the served model, if fine-tuning is to start from it."""
    served = _served(run)
    if not (run.config.train.from_served and served) or why_not_from_served(run):
        return None
    return f"{run.serving.folder(served.number)}/{TRAINED_FOLDER}"


def why_not_from_served(run: Run) -> str:
    """A notice if `train.from_served` is set and cannot be followed. The first model needs none."""
    number, served, backbone = run.record.served_number, _served(run), run.config.model.backbone
    if not run.config.train.from_served or number is None:
        return ""
    if served is None:
        cause = "has been removed"
    elif served.data_day > run.record.data_day:
        cause = f"has seen later photos, up to {served.data_day}"
    elif (theirs := description(run.serving.folder(number))["encoder"]["backbone"]) != backbone:
        cause = f"has the backbone {theirs}"
    else:
        return ""
    return f"train.from_served is not followed, since version {number} {cause}. Training starts from {backbone}."


def served_head(run: Run) -> "Earlier | None":
    """The served model's training, if its head is worth updating: same settings, no later day, and still whole."""
    config, served = run.config, _served(run)
    if not (served and config.train.incremental and config.train.mode == "frozen"):
        return None
    record = readable_record(config.workdir, served.run)
    if not (record and record.has_finished("train")) or record.data_day > run.record.data_day:
        return None
    if any(record.settings.get(section) != run.record.settings[section] for section in ("model", "train", "augment")):
        return None
    before = Run(config, record)
    trained = whole_manifest(before.output("train"), "train")
    if not (trained and whole_manifest(before.output("split"), "split")):
        return None
    # The folder may have been made again, and an old release's record may have been overwritten.
    if (trained["inputs"], trained.get("content", "")) != (served.training["key"], served.training.get("content", "")):
        return None
    from ...components.train.update import Earlier, is_worth_updating

    earlier = Earlier(before.dataset, before.output("train"), trained["report"])
    return earlier if is_worth_updating(earlier, run.report("split")["splits"]["train"]) else None


def _served(run: Run) -> Version | None:
    """What was served when the run began, unless it has been removed since."""
    number = run.record.served_number
    return run.serving.version(number) if number is not None and run.serving.has(number) else None
