"""The run's report: one HTML file that needs no network and runs no script."""

import base64
import math
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import yaml
from PIL import Image

from ..core.data.canvases import decoded_record
from ..core.data.dataset import Dataset
from ..core.data.photo_index import read_index
from ..core.data.predictions import Predictions
from ..core.data.records import Record
from ..core.data.reports import EvaluateReport, ExportReport, RunResult, SplitReport, TrainReport, Verdict, basis_text
from ..core.photos.pixels import encoded
from ..core.runtime.parallel import map_ahead
from ..core.serving.fate import Event
from ..core.store import storage
from . import charts
from .drift import drift

THUMBNAIL_SIDE = 160
# Limits that keep the page readable and small however large the data is.
MATRIX_CLASSES, CONFUSIONS_SHOWN, PAIRS_SHOWN, FILES_SHOWN, NEW_SHOWN = 25, 20, 12, 100, 4


class Story(NamedTuple):
    """All that the page tells of a run."""

    result: RunResult
    split: SplitReport
    trained: TrainReport
    scores: EvaluateReport
    exported: ExportReport | None
    verdict: Verdict | None
    embedded: int
    settings: dict[str, Any]
    history: list[tuple[str, RunResult]]
    """When each run with a score listed its photos, and its result. This run is the last."""
    previous_index: str | None
    events: list[Event]
    """What people have done with its model since."""


def write_report(story: Story, dataset: Dataset, evaluated: str, location: str) -> None:
    photos, records, scores = read_index(dataset.location), dataset.store.records(), story.scores
    unused, copies = defaultdict(list), defaultdict(list)
    for photo in photos:
        if photo.status != "accepted":
            unused[photo.status].append(photo)
        if photo.status == "conflict":
            copies[photo.id].append(photo)
    changes = drift(photos, story.previous_index, records, _hits(Predictions.load(evaluated, dataset), scores))
    conflicts, look_alikes = list(copies.values())[:PAIRS_SHOWN], story.split.look_alikes[:PAIRS_SHOWN]
    new_photos = changes.new[:NEW_SHOWN] if changes else []
    shown = {row.id for row in (*scores.mistakes, *story.trained.suspects, *new_photos)}
    shown |= {identity for pair in look_alikes + scores.related.pairs for identity in pair}
    shown |= {group[0].id for group in conflicts}
    thumbnails = map_ahead(lambda identity: _thumbnail(records[identity], dataset), shown, 16)
    confusions = [cell for cell in scores.confusion if cell.truth != cell.predicted]
    html = _template().render(
        **story._asdict(),
        conflicts=conflicts,
        look_alikes=look_alikes,
        new_photos=new_photos,
        photo={photo.id: photo for photo in photos if photo.id and photo.status != "duplicate"},
        thumbnail=dict(zip(shown, thumbnails, strict=True)),
        unused=unused,
        files_shown=FILES_SHOWN,
        classes=_classes_shown(story),
        matrix=charts.matrix(scores) if len(scores.per_class) <= MATRIX_CLASSES else None,
        confusions=sorted(confusions, key=lambda cell: -cell.photos)[:CONFUSIONS_SHOWN],
        charts=charts,
        basis=basis_text(scores.basis, scores.photos),
        drift=changes,
        settings_text=yaml.safe_dump(_without_secrets(story.settings), sort_keys=False, allow_unicode=True),
    )
    storage.write(location, html.encode())


def _template() -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "percent": lambda value: "n/a" if value is None else f"{value:.1%}",
        "number": lambda value: f"{value:,.0f}",
        "short": lambda source: "/".join(source.split("/")[-2:]),
    }
    return environment.get_template("report.html.jinja")


def _hits(predictions: Predictions, scores: EvaluateReport) -> dict[str, bool]:
    classes, choices = list(scores.per_class), predictions.log_probabilities.argmax(1)
    return {example.id: classes[at] == example.label for example, at in zip(predictions.examples, choices, strict=True)}


def _classes_shown(story: Story) -> list[tuple[int, str]]:
    """Ids and names. When they are too many to take in, the weakest come first."""
    live = [(number, name) for number, name in enumerate(story.scores.per_class) if name in story.split.classes]
    f1 = {name: math.inf if row.f1 is None else row.f1 for name, row in story.scores.per_class.items()}
    return live if len(live) <= MATRIX_CLASSES else sorted(live, key=lambda pair: f1[pair[1]])


def _thumbnail(record: Record, dataset: Dataset) -> str:
    image = Image.fromarray(decoded_record(dataset.store, record, THUMBNAIL_SIDE))
    image.thumbnail((THUMBNAIL_SIDE * 3 // 2, THUMBNAIL_SIDE))
    return f"data:image/jpeg;base64,{base64.b64encode(encoded(image, 'JPEG', quality=80)).decode()}"


def _without_secrets(settings: dict[str, Any]) -> dict[str, Any]:
    """Reports get passed around, and pipeline options and launch settings can hold credentials."""
    options = [option.partition("=")[0] + "=…" for option in settings["beam"]["options"] if option.startswith("--")]
    shown = {key: value for key, value in settings.items() if key != "launch"}
    return shown | {"beam": settings["beam"] | {"options": options}}
