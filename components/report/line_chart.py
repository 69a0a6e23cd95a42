"""Lays out line charts for the template to draw as SVG."""

import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import NamedTuple

# The picture's size, and the edges of the plot in it.
BOX = SimpleNamespace(width=440, height=230, left=48, right=410, top=12, bottom=192)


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
    title: str,
    x_title: str,
    series: Sequence[Series],
    percent: bool = False,
    x_label: Callable[[float], str] | None = None,
    mark: float | None = None,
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

    return Chart(
        title,
        x_title,
        series=[line._replace(points=[(x_at(x), y_at(y)) for x, y in line.points]) for line in series],
        x_ticks=[(x_at(tick), x_label(tick) if x_label else f"{tick:g}") for tick in x_ticks],
        y_ticks=[(y_at(tick), f"{tick:.0%}" if percent else f"{tick:g}") for tick in y_ticks],
        mark=None if mark is None else x_at(mark),
    )


def _ticks(low: float, high: float, finest: float) -> list[float]:
    """At least two round numbers that enclose the range."""
    rough = max((high - low) / 5, finest)
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough * 0.999)
    start = math.floor(low / step + 1e-9)
    return [round(number * step, 9) for number in range(start, max(start + 1, math.ceil(high / step - 1e-9)) + 1)]
