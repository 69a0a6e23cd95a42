"""The page's charts, laid out for the template to draw as SVG."""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from ..core.data.reports import Calibration, EvaluateReport, LoopStage, ProbeStage, RunResult

# The picture's size, and the edges of the plot in it.
BOX = SimpleNamespace(width=440, height=230, left=48, right=410, top=12, bottom=192)
RUNS_SHOWN = 90


class Series(NamedTuple):
    name: str
    points: Sequence[tuple[float, float]]
    style: str


class Chart(NamedTuple):
    title: str
    x_title: str
    series: list[Series]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    mark: float | None
    box: SimpleNamespace = BOX


def line_chart(
    title: str, x_title: str, series: list[Series], percent: bool, x_label: Any = None, mark: float | None = None
) -> Chart:
    """`mark` draws a vertical line. Without `x_label`, x counts in whole numbers."""
    series = [line for line in series if line.points]
    xs, ys = zip(*(point for line in series for point in line.points), strict=True)
    y_ticks = _ticks(min(ys) if percent else 0, max(ys), 0.01 if percent else 1e-3)
    if percent and y_ticks[-1] > 1:
        y_ticks = [tick - (y_ticks[-1] - 1) for tick in y_ticks]
    first, last = min(xs), max(xs)
    x_ticks = [tick for tick in _ticks(first, last, 1 if isinstance(first, int) else 0.1) if first <= tick <= last]

    def x_at(x: float) -> float:
        return round(BOX.left + (BOX.right - BOX.left) * ((x - first) / (last - first) if last > first else 0.5), 1)

    def y_at(y: float) -> float:
        return round(BOX.bottom - (BOX.bottom - BOX.top) * (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]), 1)

    placed = [line._replace(points=[(x_at(x), y_at(y)) for x, y in line.points]) for line in series]
    across = [(x_at(tick), x_label(tick) if x_label else f"{tick:g}") for tick in x_ticks]
    up = [(y_at(tick), f"{tick:.0%}" if percent else f"{tick:g}") for tick in y_ticks]
    return Chart(title, x_title, placed, across, up, None if mark is None else x_at(mark))


def _ticks(low: float, high: float, finest: float) -> list[float]:
    """At least two round numbers that enclose the range."""
    rough = max((high - low) / 5, finest)
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough * 0.999)
    start = math.floor(low / step + 1e-9)
    return [round(number * step, 9) for number in range(start, max(start + 1, math.ceil(high / step - 1e-9)) + 1)]


def matrix(scores: EvaluateReport) -> list[list[int]]:
    cells = [[0] * len(scores.per_class) for _ in scores.per_class]
    for truth, predicted, photos in scores.confusion:
        cells[truth][predicted] = photos
    return cells


def curves(stage: ProbeStage | LoopStage) -> list[Chart]:
    def line(name: str, column: str, style: str) -> Series:
        return Series(name, [(row["epoch"], row[column]) for row in stage.history if column in row], style)

    lines = {key: [line("train", key, "muted"), line("eval", f"eval_{key}", "main")] for key in ("loss", "accuracy")}
    return [line_chart(key.capitalize(), "epoch", lines[key], key == "accuracy", mark=stage.epoch) for key in lines]


def reliability(calibration: Calibration) -> Chart:
    observed = Series("this model", [(band.confidence, band.accuracy) for band in calibration.bins], "main")
    ideal = Series("ideal", [(0.0, 0.0), (1.0, 1.0)], "guide")
    return line_chart("How often it is right", "stated probability", [ideal, observed], True, lambda x: f"{x:.0%}")


def trend(history: list[tuple[str, RunResult]]) -> Chart | None:
    runs = history[-RUNS_SHOWN:]
    if len(runs) < 2:
        return None
    days = [result["date"] or listed_at for listed_at, result in runs]
    lows, highs = zip(*(result.get("interval", ()) for _, result in runs), strict=True)
    previous = [result.get("previous_model") for _, result in runs]
    forecasts = [(number, found["accuracy"]) for number, found in enumerate(previous) if found]
    series = [
        Series("95% interval", list(enumerate(lows)), "guide"),
        Series("", list(enumerate(highs)), "guide"),
        Series("accuracy", list(enumerate(result.get("accuracy", 0) for _, result in runs)), "main"),
        Series("the model before, on the new days", forecasts, "second"),
    ]
    return line_chart("Accuracy over runs", "run", series, True, lambda x: days[int(x)][5:10])
