"""The page's charts and its confusion matrix."""

from ..core.data.reports import Calibration, EvaluateReport, LoopStage, ProbeStage, RunResult
from .line_chart import Chart, Series, line_chart

RUNS_SHOWN = 90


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
    series = [
        Series("95% interval", list(enumerate(lows)), "guide"),
        Series("", list(enumerate(highs)), "guide"),
        Series("accuracy", list(enumerate(result.get("accuracy", 0) for _, result in runs)), "main"),
    ]
    return line_chart("Test accuracy over runs", "run", series, True, lambda x: days[int(x)][5:10])
