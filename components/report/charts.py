"""Lays out line charts for the template to draw as SVG."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 440, 230, 48, 30, 12, 38


class Series(NamedTuple):
    name: str
    points: Sequence[tuple[float, float]]
    style: str


def line_chart(
    title: str,
    x_title: str,
    series: Sequence[Series],
    percent: bool = False,
    x_label: Callable[[float], str] | None = None,
    mark: float | None = None,
) -> dict[str, Any]:
    """`mark` draws a vertical line. Without `x_label`, x counts in whole numbers."""
    series = [line for line in series if line.points]
    xs, ys = zip(*(point for line in series for point in line.points), strict=True)
    y_ticks = _ticks(min(ys) if percent else 0, max(ys), 0.01 if percent else 1e-3)
    if percent and y_ticks[-1] > 1:
        y_ticks = [tick - (y_ticks[-1] - 1) for tick in y_ticks]
    first, last = min(xs), max(xs)
    x_ticks = [tick for tick in _ticks(first, last, 1 if isinstance(first, int) else 0.1) if first <= tick <= last]

    def x_at(x: float) -> float:
        return round(LEFT + (WIDTH - LEFT - RIGHT) * ((x - first) / (last - first) if last > first else 0.5), 1)

    def y_at(y: float) -> float:
        return round(HEIGHT - BOTTOM - (HEIGHT - TOP - BOTTOM) * (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]), 1)

    return {
        "title": title,
        "x_title": x_title,
        "box": {
            "width": WIDTH,
            "height": HEIGHT,
            "left": LEFT,
            "right": WIDTH - RIGHT,
            "top": TOP,
            "bottom": HEIGHT - BOTTOM,
        },
        "series": [line._replace(points=[(x_at(x), y_at(y)) for x, y in line.points]) for line in series],
        "x_ticks": [(x_at(tick), x_label(tick) if x_label else f"{tick:g}") for tick in x_ticks],
        "y_ticks": [(y_at(tick), f"{tick:.0%}" if percent else f"{tick:g}") for tick in y_ticks],
        "mark": None if mark is None else x_at(mark),
    }


def _ticks(low: float, high: float, finest: float) -> list[float]:
    """At least two round numbers that enclose the range."""
    rough = max((high - low) / 5, finest)
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough * 0.999)
    start = math.floor(low / step + 1e-9)
    return [round(number * step, 9) for number in range(start, max(start + 1, math.ceil(high / step - 1e-9)) + 1)]
