"""Decides whether a model is good enough to serve. It reads only figures."""

from collections.abc import Iterator

from ..core.data.reports import Check, ClassScores, EvaluateReport, Figures, Forecast
from ..core.runtime.progress import count, some
from ..core.settings import GateSettings

# The recall of fewer photos says more about luck than about the model.
LEAST_CLASS_PHOTOS = 10


class Comparison(Figures):
    """The candidate beside the served model, on the same test photos."""

    photos: int
    losses: int
    wins: int
    chance: float
    """How often the worse of two equally good models would lose at least so badly."""
    served_recall: dict[str, float]
    lost_classes: list[str]
    renumbered: list[str]
    forecast: Forecast | None = None


def judge(scores: EvaluateReport, comparison: Comparison | None, settings: GateSettings) -> list[Check]:
    is_accurate = scores.accuracy >= settings.min_accuracy
    relation = "meets" if is_accurate else "is below"
    text = f"Accuracy {scores.accuracy:.1%} {relation} gate.min_accuracy ({settings.min_accuracy:.0%})."
    checks = [Check(is_accurate, text), *_class_checks(scores.per_class, comparison, settings.min_class_recall)]
    if comparison is None:
        return [*checks, Check(True, "No model is served yet, so there is none to compare with.")]
    if lost := comparison.lost_classes:
        checks.append(Check(False, f"The served model knows classes that this one does not: {some(lost)}."))
    elif renumbered := comparison.renumbered:
        checks.append(Check(False, f"It would change the ids of {some(renumbered)}. The next run will keep them."))
    return [*checks, _regression(comparison, settings.significance)]


def _class_checks(per_class: dict[str, ClassScores], comparison: Comparison | None, least: float) -> Iterator[Check]:
    tested = {name: row.photos if row.test_photos is None else row.test_photos for name, row in per_class.items()}
    judged = {
        name: row.recall or 0 for name, row in per_class.items() if min(row.photos, tested[name]) >= LEAST_CLASS_PHOTOS
    }
    weak = {name: f"{name} ({recall:.0%})" for name, recall in judged.items() if recall < least}
    limit = f"gate.min_class_recall ({least:.0%})"
    if not judged:
        yield Check(True, f"No class has the {LEAST_CLASS_PHOTOS} test photos that its recall needs to be judged.")
    elif not weak:
        yield Check(True, f"Each class with enough test photos ({len(judged):,}) meets {limit}.")
    # Holding a model back helps nobody with a class on which the served model is no better, such as a new one.
    excused = [name for name in weak if comparison and comparison.served_recall.get(name, 0) < least]
    if failed := [text for name, text in weak.items() if name not in excused]:
        yield Check(False, f"Recall is below {limit} for {some(failed)}.")
    if names := some([weak[name] for name in excused]):
        yield Check(True, f"Recall is low for {names}, but the served model does not reach {least:.0%} there either.")


def _regression(comparison: Comparison, significance: float) -> Check:
    if not comparison.photos:
        text = "No test photo is both new to the served model and of a class that it knows, so none was compared."
        return Check(True, text)
    is_worse = comparison.chance < significance
    verdict = f"It is {'worse' if is_worse else 'no worse'} than the served model"
    changes = f"it fixes {comparison.wins:,} and breaks {comparison.losses:,} (p = {comparison.chance:.2g})"
    return Check(not is_worse, f"{verdict}: on the same {count(comparison.photos, 'test photo')} {changes}.")
