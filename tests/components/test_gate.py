import pytest

from photomill.components.core.data.predictions import chance_of_losses
from photomill.components.core.data.reports import ClassScores, EvaluateReport
from photomill.components.core.settings import GateSettings
from photomill.components.publish.gate import Comparison, judge


def failures(
    accuracy=0.9, recall=0.9, photos=50, served=None, losses=0, wins=0, lost_classes=(), renumbered=(), tested=None
):
    per_class = {
        name: ClassScores(photos=size, recall=share, precision=None, f1=None, test_photos=tested)
        for name, size, share in (("a", 50, 0.9), ("b", photos, recall))
    }
    comparison = served and Comparison(
        photos=100,
        losses=losses,
        wins=wins,
        chance=chance_of_losses(losses, wins),
        served_recall=served,
        lost_classes=lost_classes,
        renumbered=renumbered,
    )
    scores = EvaluateReport.model_construct(accuracy=accuracy, per_class=per_class)
    return [check.text for check in judge(scores, comparison, GateSettings()) if not check.passed]


SERVED = {"a": 0.9, "b": 0.9}


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"recall": 0, "photos": 3},
        {"recall": 0, "photos": 30, "tested": 3},
        {"served": SERVED, "losses": 6, "wins": 3},
        {"served": {"a": 0.9}, "recall": 0.1},
        {"served": {"a": 0.9, "b": 0.1}, "recall": 0.1},
    ],
    ids=[
        "first model",
        "too few photos to judge",
        "too few in test",
        "noise",
        "a new class",
        "the day after a new class",
    ],
)
def test_passes(case):
    assert failures(**case) == []


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ({"accuracy": 0.4}, "below gate.min_accuracy"),
        ({"recall": 0.1}, "b (10%)"),
        ({"served": SERVED, "recall": 0.1}, "b (10%)"),
        ({"served": SERVED, "losses": 12, "wins": 3}, "fixes 3 and breaks 12"),
        ({"served": SERVED, "lost_classes": ["c"]}, "this one does not: c"),
        ({"served": SERVED, "renumbered": ["b"]}, "change the ids of b"),
    ],
)
def test_holds_back(case, reason):
    (text,) = failures(**case)
    assert reason in text
