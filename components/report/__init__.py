"""The run's report: one HTML file that needs no network and runs no script."""

import base64
import io
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import yaml
from PIL import Image

from ..core.data.canvases import decoded_record
from ..core.data.dataset import Dataset
from ..core.data.photo_index import Photo, read_index
from ..core.data.predictions import Predictions
from ..core.data.records import Record
from ..core.runtime.parallel import map_ahead
from ..core.serving.fate import Event
from ..core.store import storage
from .charts import Series, line_chart
from .drift import drift

THUMBNAIL_SIDE = 160
# Limits that keep the page readable and small however large the data is.
MATRIX_CLASSES, PAIRS_SHOWN, FILES_SHOWN, NEW_SHOWN, RUNS_SHOWN = 25, 12, 100, 4, 90


class RunFacts(NamedTuple):
    result: dict[str, Any]
    reports: dict[str, dict[str, Any]]
    settings: dict[str, Any]
    listed_at: str
    history: list[dict[str, Any]]
    """The results of earlier runs, oldest first."""
    previous_index: str | None
    events: list[Event]
    """What people have done with its model since."""


def write_report(facts: RunFacts, dataset: Dataset, evaluated: str, location: str) -> None:
    photos, records = read_index(dataset.location), dataset.store.records()
    trained, scores = facts.reports["train"], facts.reports["evaluate"]
    by_id = {photo.id: photo for photo in sorted(photos, key=lambda photo: photo.status != "duplicate") if photo.id}
    unused, conflicts = defaultdict(list), defaultdict(list)
    for photo in photos:
        if photo.status != "accepted":
            unused[photo.status].append(photo)
        if photo.status == "conflict":
            conflicts[photo.id].append(photo)
    new, old = _new_and_old(photos, facts.previous_index)
    page = {
        "conflicts": list(conflicts.values())[:PAIRS_SHOWN],
        "look_alikes": facts.reports["split"]["look_alikes"][:PAIRS_SHOWN],
        "new_photos": sorted(new, key=lambda photo: photo.id)[:NEW_SHOWN] if old else [],
    }
    shown = {
        *(row["id"] for row in scores["mistakes"] + trained["suspects"]),
        *(copies[0].id for copies in page["conflicts"]),
        *(identity for pair in page["look_alikes"] for identity in pair),
        *(photo.id for photo in page["new_photos"]),
    }
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": lambda value: "n/a" if value is None else f"{value:.1%}",
        "number": lambda value: f"{value:,.0f}",
        "short": lambda source: "/".join(source.split("/")[-2:]),
    }
    html = environment.get_template("report.html.jinja").render(
        **facts._asdict(),
        **page,
        scores=scores,
        trained=trained,
        photo=by_id,
        thumbnail=dict(
            zip(shown, map_ahead(lambda identity: _thumbnail(records[identity], dataset), shown, 16), strict=True)
        ),
        unused=unused,
        files_shown=FILES_SHOWN,
        classes=_class_rows(facts.reports),
        matrix=_matrix(facts.reports) if len(scores["per_class"]) <= MATRIX_CLASSES else None,
        confusions=sorted((cell for cell in scores["confusion"] if cell[0] != cell[1]), key=lambda cell: -cell[2])[:20],
        curves={name: _curves(stage) for name, stage in trained["stages"].items()},
        reliability=_reliability(scores["calibration"]),
        trend=_trend(facts),
        drift=drift(new, old, records) | _accuracies(new, dataset, evaluated, facts.result["classes"])
        if new and old
        else None,
        settings_text=yaml.safe_dump(_without_secrets(facts.settings), sort_keys=False, allow_unicode=True),
    )
    storage.write(location, html.encode())


def _new_and_old(photos: list[Photo], previous_index: str | None) -> tuple[list[Photo], list[Photo]]:
    accepted = [photo for photo in photos if photo.status == "accepted"]
    if accepted[-1].day:
        old_ids = {photo.id for photo in accepted if photo.day != accepted[-1].day}
    else:
        old_ids = {photo.id for photo in read_index(previous_index)} if previous_index else set()
    return [photo for photo in accepted if photo.id not in old_ids], [
        photo for photo in accepted if photo.id in old_ids
    ]


def _accuracies(new: list[Photo], dataset: Dataset, evaluated: str, classes: list[str]) -> dict[str, Any]:
    predictions, new_ids = Predictions.load(evaluated, dataset), {photo.id for photo in new}
    hits: dict[bool, list[bool]] = {True: [], False: []}
    for example, predicted in zip(predictions.examples, predictions.log_probabilities.argmax(1), strict=True):
        hits[example.id in new_ids].append(classes[predicted] == example.label)
    return {"hits_now": hits[True], "hits_before": hits[False]}


def _thumbnail(record: Record, dataset: Dataset) -> str:
    image = Image.fromarray(decoded_record(dataset.store, record, THUMBNAIL_SIDE))
    image.thumbnail((THUMBNAIL_SIDE * 3 // 2, THUMBNAIL_SIDE))
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"


def _class_rows(reports: dict[str, Any]) -> list[dict[str, Any]]:
    sizes = reports["split"]["classes"]
    rows = [
        {"id": number, "name": name, **sizes[name], **figures}
        for number, (name, figures) in enumerate(reports["evaluate"]["per_class"].items())
        if name in sizes
    ]
    return rows if len(rows) <= MATRIX_CLASSES else sorted(rows, key=lambda row: 2 if row["f1"] is None else row["f1"])


def _matrix(reports: dict[str, Any]) -> list[list[int]]:
    size = len(reports["evaluate"]["per_class"])
    matrix = [[0] * size for _ in range(size)]
    for truth, predicted, photos in reports["evaluate"]["confusion"]:
        matrix[truth][predicted] = photos
    return matrix


def _curves(stage: dict[str, Any]) -> list[dict[str, Any]]:
    def both(key: str) -> list[Series]:
        return [
            Series(name, [(row["epoch"], row[column]) for row in stage["history"] if column in row], style)
            for name, column, style in (("train", key, "muted"), ("eval", f"eval_{key}", "main"))
        ]

    return [
        line_chart(key.capitalize(), "epoch", both(key), key == "accuracy", mark=stage["epoch"])
        for key in ("loss", "accuracy")
    ]


def _reliability(calibration: dict[str, Any]) -> dict[str, Any]:
    observed = Series("this model", [(row["confidence"], row["accuracy"]) for row in calibration["bins"]], "main")
    ideal = Series("ideal", [(0.0, 0.0), (1.0, 1.0)], "guide")
    return line_chart("How often it is right", "stated probability", [ideal, observed], True, lambda x: f"{x:.0%}")


def _trend(facts: RunFacts) -> dict[str, Any] | None:
    runs = [*facts.history, facts.result | {"listed_at": facts.listed_at}][-RUNS_SHOWN:]
    if len(runs) < 2:
        return None
    series = [
        Series("95% interval", [(at, run["interval"][0]) for at, run in enumerate(runs)], "guide"),
        Series("", [(at, run["interval"][1]) for at, run in enumerate(runs)], "guide"),
        Series("accuracy", [(at, run["accuracy"]) for at, run in enumerate(runs)], "main"),
    ]
    return line_chart(
        "Test accuracy over runs",
        "run",
        series,
        True,
        lambda x: (runs[int(x)]["date"] or runs[int(x)]["listed_at"])[5:10],
    )


def _without_secrets(settings: dict[str, Any]) -> dict[str, Any]:
    """Reports get passed around, and pipeline options and launch settings can hold credentials."""
    options = [option.partition("=")[0] + "=…" for option in settings["beam"]["options"] if option.startswith("--")]
    return {key: value for key, value in settings.items() if key != "launch"} | {
        "beam": settings["beam"] | {"options": options}
    }
