"""The options that commands share."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from ..config import Config

Images = Annotated[str | None, Option(metavar="SOURCE", help="Folder, manifest or archive. {date} marks days.")]
Workdir = Annotated[str | None, Option(metavar="DIR", help="Where results are kept.", show_default="photomill-work")]
ConfigFile = Annotated[str | None, Option("--config", metavar="FILE", help="A YAML file of settings.")]
Overrides = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")]
Day = Annotated[str | None, Option("--date", metavar="YYYY-MM-DD", help="Use the photos up to this day.")]
Until = Annotated[str, Option(metavar="STEP", help="Run only this step and those that it needs.")]
RunId = Annotated[
    str | None, Option(metavar="NAME", help="Name the run. One that exists keeps its photos and settings.")
]
Model = Annotated[
    str | None, Option(metavar="DIR", help="A SavedModel or a serving directory.", show_default="the served model")
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
FailIfHeld = Annotated[bool, Option("--fail-if-held", help="Exit with status 3 if the gate holds the model back.")]
OnEngine = Annotated[
    bool, Option("--on-engine", help="Run where `publish` runs, for a work directory that only the cluster can reach.")
]
By = Annotated[str, Option(metavar="NAME", help="Who. It is recorded with the version.", show_default="your user name")]
Reason = Annotated[str, Option(help="Why. It is recorded with the version.")]


def configured(file: str | None, overrides: list[str] | None, **more: Any) -> "Config":
    from ..config import load_config

    return load_config(file, overrides or (), **more)
