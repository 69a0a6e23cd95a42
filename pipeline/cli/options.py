"""The options that commands share."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from ..config import Config

Images = Annotated[str | None, typer.Option(metavar="SOURCE", help="Folder, manifest or archive. {date} marks days.")]
Workdir = Annotated[
    str | None, typer.Option(metavar="DIR", help="Where results are kept.", show_default="photomill-work")
]
ConfigFile = Annotated[str | None, typer.Option("--config", metavar="FILE", help="A YAML file of settings.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
]
Day = Annotated[str | None, typer.Option("--date", metavar="YYYY-MM-DD", help="Use the photos up to this day.")]
Until = Annotated[str, typer.Option(metavar="STEP", help="Run only this step and those that it needs.")]
RunId = Annotated[
    str | None, typer.Option(metavar="NAME", help="Name the run. One that exists keeps its photos and settings.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Reason = Annotated[str, typer.Option(help="Why. It is recorded with the version.")]


def configured(file: str | None, overrides: list[str] | None, **more: Any) -> "Config":
    from ..config import load_config

    return load_config(file, overrides or (), **more)
