"""Whether a model is good enough in itself: its accuracy, its skill, and each class's recall."""

from collections.abc import Iterator

from ...core.data.ledger import Ledger
from ...core.runtime.progress import count, some
from ...core.settings import GateSettings
from . import remedies
from .case import Case, Finding
from .chances import chance_of_guessing, guessed_accuracy

# With fewer photos, even a model that gets them all right may get a third of new ones wrong.
LEAST_PHOTOS = 30
# Skill is the share of a guesser's mistakes that the model avoids, which is Cohen's kappa.
LEAST_SKILL, SKILL_CHANCE = 0.2, 0.005
# The recall of fewer photos says more about luck than about the model.
LEAST_CLASS_PHOTOS = 10
MORE_PHOTOS = "To give it more to learn from and be judged on, add photos. About 30 per class is a good start"


def accuracy(value: float, settings: GateSettings, where: str = "") -> Finding:
    is_enough = value >= settings.min_accuracy
    relation = "meets" if is_enough else "is below"
    return Finding(
        is_enough, f"Accuracy{where} {value:.1%} {relation} gate.min_accuracy ({100 * settings.min_accuracy:g}%)."
    )


def skill(case: Case, settings: GateSettings) -> Finding:
    ours = case.ours
    if not settings.min_accuracy:
        return Finding(None, "With gate.min_accuracy at 0, it need not be better than guessing.")
    if len(ours) < LEAST_PHOTOS:
        text = f"{count(len(ours), 'photo')} cannot show that it is better than guessing. That takes {LEAST_PHOTOS}."
        return Finding(False, text, (MORE_PHOTOS,))
    # The rule by which a stand-in's figures count has made sure that the model does no worse.
    counts = ours.is_judged if case.basis == "cross_validation" else ours.is_own
    fresh = counts & ~ours.is_leaked
    photos = ours[fresh if 2 * fresh.sum() >= counts.sum() else counts]
    right, guessed = float(photos.is_right.mean()), guessed_accuracy(photos.labels, photos.predicted)
    seen = f"it gets {right:.1%} of {count(len(photos), 'held-out photo')}, and guesses would get {guessed:.1%}"
    if right - guessed <= LEAST_SKILL * (1 - guessed):
        return Finding(False, f"It is hardly better than guessing: {seen}.", (remedies.MEND_LABELS,))
    if chance_of_guessing(photos.labels, photos.predicted, photos.groups) > SKILL_CHANCE:
        return Finding(False, f"Too few photos show that it is better than guessing: {seen}.", (MORE_PHOTOS,))
    return Finding(True, f"It is clearly better than guessing: {seen}.")


def recalls(case: Case, settings: GateSettings) -> Iterator[Finding]:
    least, per_class = settings.min_class_recall, case.per_class
    tested = {name: row.photos if row.test_photos is None else row.test_photos for name, row in per_class.items()}
    judged = {
        name: row.recall or 0 for name, row in per_class.items() if min(row.photos, tested[name]) >= LEAST_CLASS_PHOTOS
    }
    weak = {name: f"{name} ({recall:.0%})" for name, recall in judged.items() if recall < least}
    limit = f"gate.min_class_recall ({100 * least:g}%)"
    if not judged:
        yield Finding(None, f"No class has the {LEAST_CLASS_PHOTOS} test photos that its recall needs to be judged.")
    elif not weak:
        yield Finding(True, f"Each class with enough test photos ({len(judged):,}) meets {limit}.")
    # Holding a model back helps nobody with a class on which the served model is no better, such as a new one.
    excused = [name for name in weak if case.served and _recall(case.served.yardstick.ledger, name) < least]
    if failed := [name for name in weak if name not in excused]:
        retire = remedies.rename(dict.fromkeys(failed), case.scope, f"To do without {some(failed)}")
        yield Finding(False, f"Recall is below {limit} for {some([weak[name] for name in failed])}.", (retire,))
    if names := some([weak[name] for name in excused]):
        yield Finding(None, f"Recall is low for {names}, but the served model is below the limit there too.")


def _recall(ledger: Ledger, name: str) -> float:
    is_right = ledger.is_right[(ledger.labels == name) & ledger.is_judged & ~ledger.is_leaked]
    return float(is_right.mean()) if len(is_right) else 0
