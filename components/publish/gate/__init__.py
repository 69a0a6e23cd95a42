"""Decides whether a model may be served. It reads only tables and figures, and touches no file.

`docs/gate.md` describes each check, and `make bench-gate` measures what the limits here let through.
"""

from collections.abc import Iterator

from ...core.runtime.progress import count
from ...core.settings import GateSettings
from . import changed_labels, classes, new_labels, photos, quality, regression
from .case import Case, Finding, Served, Trusted
from .chances import chance_of_losses


def judge(case: Case, settings: GateSettings) -> list[Finding]:
    """Causes in the data come first, and then what they did to the model."""
    of_data = [*classes.cut_short(case), *(_since_served(case, case.served) if case.served else ())]
    of_model = [quality.accuracy(case.accuracy, settings), *quality.recalls(case, settings)]
    first = Finding(None, "There is no earlier model to compare it with.")
    comparison = regression.against_served(case, case.served, settings) if case.served else first
    # A model that cannot be shown to be as good as the served one has to show its skill by itself.
    of_model += [quality.skill(case, settings), comparison] if comparison.passed is None else [comparison]
    if case.best:
        # What is too slow to show from one day to the next shows here.
        slow = [photos.vanished(case, case.best), *changed_labels.corrections(case, case.best)]
        if not any(finding.passed is False for finding in of_data):
            of_data += [finding for finding in slow if finding.passed is False]
        of_model.append(regression.against_best(case, case.best, settings))
    if case.trusted:
        of_model += _on_trusted_images(case.trusted, settings)
    return of_data + of_model


def _since_served(case: Case, served: Served) -> Iterator[Finding]:
    if other_source := photos.replaced(case, served.yardstick):
        yield other_source
        return
    yield photos.vanished(case, served.yardstick)
    yield from classes.new(case, served)
    yield from classes.mixed(case, served)
    yield from classes.kept(case, served)
    for finding in (*changed_labels.corrections(case, served.yardstick), *new_labels.believable(case, served)):
        if finding.passed is False and _beats_served_on_trusted_images(case.trusted):
            excuse = "But gate.trusted_images shows that it is the served model that is wrong."
            finding = Finding(True, f"{finding.text} {excuse}")
        yield finding


def _beats_served_on_trusted_images(trusted: Trusted | None) -> bool:
    if not (trusted and trusted.served):
        return False
    ours, theirs = trusted.ours.beside(trusted.served)
    return chance_of_losses(ours.is_right & ~theirs.is_right, theirs.is_right & ~ours.is_right, ours.groups) < 0.01


def _on_trusted_images(trusted: Trusted, settings: GateSettings) -> Iterator[Finding]:
    if not len(trusted.ours):
        yield Finding(False, "gate.trusted_images has no usable photo of a class that this model knows.")
        return
    where = f" on the {count(len(trusted.ours), 'photo')} of gate.trusted_images"
    yield quality.accuracy(float(trusted.ours.is_right.mean()), settings, where)
    if trusted.served is not None:
        ours, theirs = trusted.ours.beside(trusted.served)
        yield regression.compared(ours, theirs, "the served model by gate.trusted_images", "photo", settings)
