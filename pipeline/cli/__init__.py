"""The `photomill` command. It imports the work only once the arguments have parsed, so `--help` is instant."""

import typer

from ..launchers.processes import run_as_program
from ..step_names import PURPOSES
from . import chain, history

app = typer.Typer(
    help="Labelled photos in, a checked and servable classifier out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

for _command in (chain.run, chain.demo, chain.predict, chain.airflow):
    app.command()(_command)
for _name, _purpose in PURPOSES.items():
    _panel = "One step (those that it needs run first if they are missing)"
    app.command(_name, help=_purpose, rich_help_panel=_panel)(chain.step_command(_name))
for _command in (history.runs, history.versions, history.rollback, history.promote, history.clean):
    app.command(rich_help_panel="Runs and versions")(_command)


def main() -> None:
    run_as_program(lambda: app(prog_name="photomill"))
