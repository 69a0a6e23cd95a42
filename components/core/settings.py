"""The settings of each step. `docs/settings.md` is made from the descriptions here."""

import re
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1, strict=True)]
Amount = Annotated[float, Field(ge=0)]
# A Beam cluster's size is unknown, so work is cut into this many batches if each is still worth sending.
CLUSTER_BATCHES = 64
# With the year first there is only one way to read a date, so any such spelling will do.
ANY_DAY = r"(?P<Y>\d{4})(?P<gap>[-_./ ])?(?P<m>(?(gap)\d\d?|\d\d))(?(gap)[-_./ ])(?P<d>(?(gap)\d\d?|\d\d))"
IMPORT_PATH = r"^[\w.]+:\w+$"


class Settings(BaseModel):
    """A group of settings: immutable, and strict about unknown names."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class SourceSettings(Settings):
    window_days: Count | None = None
    """Train on the last N days of a `{date}` source instead of all of them."""
    skip_days: tuple[date, ...] = ()
    """Days of a `{date}` source to leave out: `[2026-03-02, 2026-03-05]`."""
    label_folder: Literal["top", "parent"] = "top"
    """Which of a photo's nested folders names its class."""
    case_sensitive_labels: bool = False
    """Keep labels such as `A` and `a` apart."""
    group_pattern: str | None = None
    """A regular expression searched in each path. Photos with the same match (or first group) share a split."""
    group_column: str | None = None
    """The manifest column that holds the group, if it is not called `group`."""
    record_shape: tuple[Count, Count, Count] | None = None
    """Height, width and channels of float TFRecords that do not hold their shape."""

    @field_validator("group_pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"not a regular expression ({error})") from None
        return pattern

    @field_validator("skip_days", mode="before")
    @classmethod
    def _as_dates(cls, days: Any) -> list[date]:
        """Takes the spellings that day folders have."""
        listed = days if isinstance(days, list | tuple) else [days] if days else []
        found = [re.fullmatch(ANY_DAY, text.strip()) for day in listed for text in str(day).split(",")]
        if not all(found):
            raise ValueError("a day is written as YYYY-MM-DD")
        return sorted({date(*map(int, match.group("Y", "m", "d"))) for match in found if match})


class LabelSettings(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    rename: dict[str, Annotated[str, Field(pattern=r"\S")] | None] = Field(default_factory=dict)
    """Old label to new: `{roses: rose}`. Several may share a new one, and `null` retires a class."""

    @field_validator("rename", mode="before")
    @classmethod
    def _are_not_truth_values(cls, renames: Any) -> Any:
        if isinstance(renames, dict) and any(isinstance(name, bool) for pair in renames.items() for name in pair):
            raise ValueError("YAML reads a label such as yes, no or true as a truth value, so put it in quotes")
        return {} if renames is None else renames


class ConvertSettings(Settings):
    max_rejected: Share = 0.05
    """The run fails when a larger share of all photos, or of the new ones, is broken or missing."""


class BeamSettings(Settings):
    runner: str = "DirectRunner"
    """The Beam runner. `DirectRunner` uses every core of this machine."""
    options: tuple[str, ...] = ()
    """Pipeline options, passed through: `[--project=acme, --region=europe-west4]`."""

    @property
    def is_local(self) -> bool:
        return self.runner.lower().removesuffix("runner") in ("direct", "fnapi")


class SplitSettings(Settings):
    eval: Annotated[int, Field(ge=1, le=98)] = 10
    """Hash buckets, out of 100, that choose the epoch and calibrate. The default head is fitted on them too."""
    test: Annotated[int, Field(ge=1, le=98)] = 10
    """Hash buckets, out of 100, that are only ever scored. The rest train."""
    drop_near_duplicates: bool = True
    """Leave resized or recompressed copies of training photos out of `eval` and `test`."""

    @model_validator(mode="after")
    def _leaves_training_photos(self) -> Self:
        if self.eval + self.test >= 100:
            raise ValueError("eval and test together must stay below 100")
        return self


class ImageSettings(Settings):
    size: Annotated[int, Field(ge=16, le=1024)] | None = None
    """Side of the square that the model sees. Default: the size that the backbone was made for."""
    resize: Literal["stretch", "crop", "pad"] = "stretch"
    """How a photo becomes square."""
    canvas: Annotated[int, Field(ge=16, le=2048)] | None = None
    """Resize to this larger square, and show the model its centre (or a random part, with `augment.crop`)."""
    standardize: Literal["auto", "backbone", "dataset", "per_image", "symmetric"] = "auto"
    """`auto` is `dataset` from scratch and otherwise `backbone`. `symmetric` scales to [-1, 1]."""


class AugmentSettings(Settings):
    crop: Annotated[float, Field(gt=0, le=1)] | None = None
    """Show a random window whose sides are at least this share of `image.size`. 1 moves it without zooming."""
    flip: Literal["none", "horizontal", "both"] = "none"
    """Mirror half of the photos."""
    shift: Share = 0.0
    """Move by up to this share of the side."""
    contrast: Share = 0.0
    """Scale contrast by 1 ± this."""
    brightness: Share = 0.0
    """Add ± this share of white."""
    noise: Amount = 0.0
    """Standard deviation of Gaussian noise, as a share of white."""


class TrainSettings(Settings):
    mode: Literal["frozen", "fine_tune", "scratch"] = "frozen"
    """Fit only the head, adapt the pretrained backbone too, or start from random weights."""
    effort: Literal["standard", "thorough"] = "standard"
    """`thorough` also tries a larger input and more backbones for the default head, in up to ten times as long."""
    epochs: Count | None = None
    """Most passes over the photos. Default: 10 to fine-tune, 50 from scratch, 100 for a head that needs passes."""
    max_steps: Count | None = None
    """Most optimiser steps."""
    patience: Count | None = None
    """Stop after this many epochs without a better `eval` loss. Default: 5 to fine-tune, otherwise 10."""
    batch_size: Count = 32
    """Photos per step on each device."""
    optimizer: Literal["auto", "adamw", "adam", "sgd", "rmsprop", "adadelta"] = "auto"
    """`auto` is AdamW, where the way of training needs an optimiser."""
    learning_rate: Annotated[float, Field(gt=0)] | None = None
    """Peak rate for one device. Default: set by the mode, the optimiser and the backbone."""
    schedule: Literal["cosine", "constant"] = "cosine"
    """`cosine` warms up for a tenth of the steps and then decays."""
    balance: bool = True
    """Give rare classes more say, for a better mean recall. Off favours plain accuracy."""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """Seeds the initial weights, the order of photos and the augmentation."""
    incremental: bool = True
    """Update a large frozen head from the added photos. Off, every run fits on all photos, whatever ran before."""
    from_served: bool = False
    """Fine-tune the served model's backbone instead of the publisher's."""
    callbacks: tuple[Annotated[str, Field(pattern=IMPORT_PATH)], ...] = ()
    """`module:name` of Keras callbacks, or of functions that return one."""
    checkpoint_seconds: Count = 600
    """Time between checkpoints within an epoch. One is also written after each epoch."""
    backend: Literal["auto", "tensorflow", "jax"] = "auto"
    """`auto` follows `KERAS_BACKEND`, then takes JAX if its GPU or TPU plug-in is installed."""
    device: Literal["auto", "cpu", "gpu", "tpu"] = "auto"
    """`auto` uses every accelerator that it finds. Naming one that is missing is an error."""
    precision: Literal["auto", "float32", "mixed_bfloat16", "mixed_float16"] = "auto"
    """`auto` is mixed on accelerators and `float32` on a CPU."""
    workers: Count = 1
    """Processes that train together."""
    parameter_servers: Annotated[int, Field(ge=0)] = 0
    """0 trains by all-reduce. More adds that many servers, a chief and an evaluator to the workers."""
    retries: Annotated[int, Field(ge=0)] = 2
    """Times that a group of workers restarts from its checkpoint after one dies."""


class ExportSettings(Settings):
    filename_signature: bool = False
    """Add the `from_files` signature. It lets any client read files on the model server."""


class GateSettings(Settings):
    min_accuracy: Share = 0.5
    """Lowest accuracy that may be published. 0 also lets a model pass that is no better than guessing."""
    min_class_recall: Share = 0.1
    """Lowest recall for a class with ten or more test photos."""
    significance: Share = 0.01
    """Hold a model back if its losses against a version are less likely than this by chance. 0 lets any pass."""
    trusted_images: str | None = None
    """A source whose labels are known to be right. Each model is scored on it, and none is trained on it."""
