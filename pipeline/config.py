"""The one config of a pipeline: a YAML file, then `--set` values, over defaults."""

import difflib
import functools
import typing
from collections.abc import Mapping, Sequence
from typing import Any, Self

import yaml
from pydantic import BaseModel, Field, ValidationError, model_validator

from ..components.core import settings
from ..components.core.models.catalog import BACKBONES, ModelSettings, describe
from ..components.core.models.method import Method
from ..components.core.photos.picture import Geometry
from ..components.core.runtime.errors import InputError
from ..components.core.settings import Settings
from ..components.core.store import locations, storage
from .airflow.settings import AirflowSettings
from .launchers.settings import LaunchSettings

DEMO_SOURCE = "demo:digits"
LOCATIONS = ("images", "workdir", "serving_dir", "model.weights", "gate.trusted_images")


class Config(Settings):
    images: str | None = None
    """The source: a folder, a manifest, an archive or TFRecords, local or a URL. `{date}` marks daily partitions."""
    workdir: str = "photomill-work"
    """Where records, embeddings, models and reports are kept."""
    serving_dir: str | None = None
    """Where published versions go. Default: `serving` in the work directory."""
    source: settings.SourceSettings = Field(default_factory=settings.SourceSettings)
    labels: settings.LabelSettings = Field(default_factory=settings.LabelSettings)
    convert: settings.ConvertSettings = Field(default_factory=settings.ConvertSettings)
    beam: settings.BeamSettings = Field(default_factory=settings.BeamSettings)
    split: settings.SplitSettings = Field(default_factory=settings.SplitSettings)
    image: settings.ImageSettings = Field(default_factory=settings.ImageSettings)
    model: ModelSettings = Field(default_factory=ModelSettings)
    augment: settings.AugmentSettings | None = None
    train: settings.TrainSettings = Field(default_factory=settings.TrainSettings)
    export: settings.ExportSettings = Field(default_factory=settings.ExportSettings)
    gate: settings.GateSettings = Field(default_factory=settings.GateSettings)
    launch: LaunchSettings = Field(default_factory=LaunchSettings)
    airflow: AirflowSettings = Field(default_factory=AirflowSettings)

    @property
    def geometry(self) -> Geometry:
        usual = self.model.geometry(self.image)
        if self.train.effort == "standard":
            return usual
        # Each view shrinks this by what it does not need.
        return Geometry(size=2 * usual.size, canvas=2 * usual.canvas, resize=usual.resize)

    @property
    def method(self) -> Method:
        return Method(self.model, self.train, self.augment)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        train, name, weights = self.train, self.model.backbone, self.model.weights
        is_scratch, patch, geometry = train.mode == "scratch", describe(name).patch, self.model.geometry(self.image)
        is_thorough = train.effort == "thorough"
        lacks_weights = name in BACKBONES and not (describe(name).repository or weights or is_scratch)
        faults = {
            "image.canvas must be at least image.size": geometry.canvas < geometry.size,
            f"image.size must be a multiple of {patch} for {name}": geometry.size % patch,
            f"{name} has no pretrained weights; set train.mode=scratch": lacks_weights,
            "model.weights would not be used with train.mode=scratch": is_scratch and weights,
            "train.from_served needs train.mode=fine_tune": train.from_served and train.mode != "fine_tune",
            "train.effort=thorough needs a built-in backbone": is_thorough and name not in BACKBONES,
            "train.effort=thorough needs the default head, so leave out train.mode, augment, and the settings of "
            "another head or its optimiser": is_thorough and self.method.recipe != "kernel",
            "train.parameter_servers needs the TensorFlow backend": train.parameter_servers and train.backend == "jax",
            "workdir must not be the source folder itself": self.images == self.workdir,
        } | self.launch.faults(self.workdir, self.serving_dir)
        for fault, applies in faults.items():
            if applies:
                raise ValueError(fault)
        return self


def load_config(
    file: str | None = None,
    overrides: Sequence[str] = (),
    *,
    images: str | None = None,
    workdir: str | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> Config:
    """`overrides` are `KEY=VALUE` strings. A relative path in the file is taken from the file's folder."""
    values = flat_settings({"workdir": Config.model_fields["workdir"].default, **(defaults or {})})
    if file:
        file = locations.absolute(str(file))
        values |= _anchored(flat_settings(_read(file)), locations.parent(file))
    for override in overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {override!r}.")
        values |= flat_settings({key: _parsed(key, text)})
    values |= {key: str(value) for key, value in (("images", images), ("workdir", workdir)) if value}
    known = setting_fields()
    for key, value in values.items():
        if key not in known and not (value in (None, {}) and key in Config.model_fields):
            raise InputError(f"There is no setting {key}.{_nearest_key(key, list(known))}")
    try:
        return Config.model_validate(nested_settings(_anchored(values, None)))
    except ValidationError as error:
        raise InputError(_explained(error.errors()[0])) from None


@functools.cache
def setting_fields(section: type[BaseModel] = Config, prefix: str = "") -> dict[str, Any]:
    """Every setting's pydantic field by its dotted name."""
    fields = {}
    for name, field in section.model_fields.items():
        is_single = typing.get_origin(field.annotation) not in (dict, tuple)
        kinds = (field.annotation, *(typing.get_args(field.annotation) if is_single else ()))
        inner = next((kind for kind in kinds if isinstance(kind, type(BaseModel))), None)
        fields |= setting_fields(inner, f"{prefix}{name}.") if inner else {prefix + name: field}
    return fields


def _read(file: str) -> dict[str, Any]:
    try:
        values = yaml.safe_load(storage.read(file)) or {}
    except FileNotFoundError:
        raise InputError(f"The config file {file} does not exist.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise InputError(f"{file} must be YAML with `name: value` lines.")
    return values


def _parsed(key: str, text: str) -> Any:
    """A text setting keeps its text, so that `{date}` and patterns need no second layer of quotes."""
    field = setting_fields().get(key)
    if field and field.annotation in (str, str | None) and text != "null":
        return text
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError):  # An impossible date gives the second.
        raise InputError(f"{key}: cannot read the value {text!r}.") from None


def flat_settings(values: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat, known = {}, setting_fields()
    for name, value in values.items():
        key = f"{prefix}{name}"
        is_section = value and isinstance(value, dict) and key not in known
        flat |= flat_settings(value, f"{key}.") if is_section else {key: value}
    return flat


def nested_settings(values: dict[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    known = setting_fields()
    for key, value in values.items():
        *sections, name = key.split(".")
        section = nested
        for part in sections:
            section = section.setdefault(part, {})
        if key in known:
            is_list = typing.get_origin(known[key].annotation) is tuple
            section[name] = [value] if is_list and isinstance(value, str | int) else value
        elif value is not None:
            section.setdefault(name, {})
    return nested


def _anchored(values: dict[str, Any], folder: str | None) -> dict[str, Any]:
    keys = [key for key in LOCATIONS if isinstance(values.get(key), str) and values[key] != DEMO_SOURCE]
    return values | {key: locations.absolute(values[key], folder) for key in keys}


def _nearest_key(key: str, known: list[str]) -> str:
    if inside := [name for name in known if name.startswith(f"{key}.")]:
        return f" It is a section, with settings such as {inside[0]}."
    same_name = [name for name in known if name.rpartition(".")[2] == key.rpartition(".")[2].lower()]
    return f" Did you mean {(same_name or difflib.get_close_matches(key.lower(), known, 1, 0))[0]}?"


def _explained(error: Any) -> str:
    key = ".".join(part for part in error["loc"] if isinstance(part, str) and part != "[key]")
    message, choices = error["msg"][0].lower() + error["msg"][1:], []
    if error["type"] == "literal_error":
        choices = error["ctx"]["expected"].split("'")[1::2]
    elif error["type"] == "value_error":
        message, *rest = error["ctx"]["error"].args
        choices = rest[0] if rest else []
    if choices:
        nearest = difflib.get_close_matches(str(error["input"]).lower(), choices, 1, 0)[0]
        return f"{key} cannot be {error['input']!r}. Did you mean {nearest}? The choices are {', '.join(choices)}."
    if isinstance(error["input"], dict) and error["type"] == "value_error":
        return f"{key}: {message}.".removeprefix(": ")
    return f"{key} cannot be {error['input']!r}: {message}."
