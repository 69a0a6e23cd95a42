"""What the commands print."""

import json
import sys
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ...components.core.data.photo_index import to_csv
from ...components.core.data.reports import RunResult, basis_text
from ...components.core.runtime.errors import InputError
from ...components.core.runtime.progress import count, tally
from ...components.core.store import locations, storage

HEADLINES = {
    "published": ("Published as version {version}.", "bold green"),
    "unchanged": ("Nothing new: version {version} already is this model.", "bold"),
    "superseded": ("Not published: version {version} has newer photos.", "bold yellow"),
    "held_back": ("Held back by the gate.", "bold red"),
}


def _text(value: Any, style: str = "") -> Text:
    """Users' text is never markup, and cannot send codes to the terminal."""
    return Text("".join(character if character.isprintable() else "?" for character in str(value)), style)


def _cell(value: object) -> Text:
    if isinstance(value, float):
        return Text(f"{value:.1%}")
    return _text("" if value is None else value)


def summary(result: RunResult, to_stderr: bool) -> None:
    console = Console(stderr=to_stderr, soft_wrap=True)
    console.print()
    for notice in result["notices"]:
        console.print(_text(f"Note: {notice}", "yellow"))
    if "outcome" in result:
        headline, style = HEADLINES[result["outcome"]]
        if result.get("published") and {"evaluate", "export"} <= set(result["reused"]):
            headline = "Nothing new to train. The model is published as version {version}."
        console.print(_text(headline.format(**result), style))
    if (state := result.get("state", "served")) != "served":
        console.print(_text(f"This model has been {state}.", "bold yellow"))
    if result.get("outcome") == "held_back" and result.get("state") not in ("served", "promoted", "restored"):
        for reason in result.get("reasons", ()):
            console.print(_text(f"  ✗ {reason}"))
        for remedy in result.get("remedies", ()):
            console.print(_text(f"  {remedy}"))
    lines = {"Photos": tally(result["images"])}
    if "accuracy" in result and "interval" in result:
        low, high = result["interval"]
        basis = basis_text(result.get("basis", "test"), result.get("scored", 0))
        lines["Accuracy"] = f"{result['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}), {basis}"
        recall, baseline = result.get("balanced_accuracy"), result.get("baseline_accuracy")
        lines[""] = f"Mean recall {recall:.1%}. Always answering the largest class would get {baseline:.1%}"
    if previous := result.get("previous_model"):
        lines["Before"] = "Version {version} got {accuracy:.1%} of {photos:,} photos from later days".format(**previous)
    others = {"Device": "device", "Model": "saved_model", "Report": "report", "Index": "index"}
    for name, value in (lines | {name: result[key] for name, key in others.items() if key in result}).items():
        console.print(_text(f"{name:<10}", "dim") + _text(value))


def table(rows: Sequence[dict[str, Any]], as_json: bool, when_empty: str = "") -> None:
    if as_json or not rows:
        print(json.dumps(rows) if as_json else when_empty)
        return
    columns = [name for name in rows[0] if any(row[name] not in (None, "") for row in rows)]
    grid = Table(box=None, pad_edge=False)
    for name in columns:
        grid.add_column(name, overflow="fold")
    for row in rows:
        grid.add_row(*(_cell(row[name]) for name in columns))
    Console(width=None if sys.stdout.isatty() else 10_000).print(grid)


def predictions(rows: Sequence[Any], csv: str | None, as_json: bool) -> None:
    if csv:
        cells = [(row.source, row.label, "" if row.error else f"{row.probability:.6f}", row.error) for row in rows]
        text = to_csv([rows[0]._fields, *cells])
        if csv == "-":
            sys.stdout.write(text)
            return
        storage.write(locations.absolute(csv), text.encode())
        unread = sum(bool(row.error) for row in rows)
        remark = f" {unread:,} could not be read." if unread else ""
        print(f"Wrote {count(len(rows), 'row')} to {csv}.{remark}", file=sys.stderr)
    if as_json or not csv:
        table([row._asdict() for row in rows], as_json)


def check_output(csv: str) -> None:
    """A mistyped `--csv` must not replace a photo or a manifest."""
    location = locations.absolute(csv)
    if csv != "-" and storage.exists(location):
        file = storage.stat(location)
        if file is None or (file.size and not storage.read(location, 0, 64).startswith(b"source,label,probability")):
            raise InputError(f"{location} exists and does not hold predictions. Choose another name for --csv.")
