"""Lets the gate decide, and puts a model that passes in the serving directory."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..core.data.reports import Check, EvaluateReport, Forecast, SplitReport, Verdict
from ..core.runtime.errors import InputError
from ..core.serving.saved_model import description, opened_files
from ..core.serving.versions import MODEL_CARD, VERSION_FILE, Serving, Version
from ..core.store import inventory, storage
from .card import heading, model_card


class Candidate(NamedTuple):
    saved_model: str
    version: Version
    scores: EvaluateReport
    split: SplitReport
    save_ledger: Callable[[str], None]

    def add_to(self, serving: Serving, checks: list[Check]) -> Version:
        self.save_ledger(serving.ledger(self.version))
        card = partial(model_card, description(self.saved_model), self.scores, self.split, checks)
        return serving.add(self.saved_model, self.version, card)


class Judgement(NamedTuple):
    checks: list[Check]
    remedies: list[str]
    forecast: Forecast | None


def publish(
    candidate: Candidate, serving: Serving, judge: Callable[[list[Version], Version | None], Judgement]
) -> Verdict:
    """Safe to repeat, and to call from runs that finish together: each decides against what is served by then.

    `judge` takes every version so far, and the served one.
    """
    ours = candidate.version
    with serving.lock():
        served, history = serving.served(), serving.history()
        for version in history:
            if (version.run, version.model, version.action) == (ours.run, ours.model, "published"):
                return Verdict(outcome="published", version=version.number, checks=[Check(True, "It passed the gate.")])
        # A version that is damaged or misdated is replaced, even by the same model.
        if served and served.model == ours.model and serving.is_whole(served) and not served.is_misdated:
            outcome = "published" if served.run == ours.run else "unchanged"
            check = Check(True, f"This model is already served, as version {served.number}.")
            return Verdict(outcome=outcome, version=served.number, checks=[check])
        if served and (age := _newer_than(ours, history)):
            check = Check(False, f"A model trained on {age} has been published.")
            return Verdict(outcome="superseded", version=served.number, checks=[check])

        checks, remedies, forecast = judge(history, served)
        if _was_rolled_back(ours, history):
            checks.append(Check(False, "This very model was rolled back."))
        verdict = partial(Verdict, checks=checks, forecast=forecast)
        if any(check.failed for check in checks):
            return verdict(outcome="held_back", version=served.number if served else None, remedies=remedies)
        return verdict(outcome="published", version=candidate.add_to(serving, checks).number)


def _newer_than(ours: Version, history: list[Version]) -> str:
    """What the served model has that is newer than our photos, if anything. A date in the future does not count."""
    bounds = [version.not_before for version in history if not version.is_misdated]
    day, listed_at = bounds[-1] if bounds else ("", "")
    # A source without days has only its listings to go by.
    if ours.data_day and day != ours.data_day:
        return f"photos up to {day}" if day > ours.data_day else ""
    return "a later listing of the photos" if listed_at > ours.listed_at else ""


def _was_rolled_back(ours: Version, history: list[Version]) -> bool:
    """Training again on the same photos with the same settings gives the same model, whatever its last digits."""
    same = {ours.model, *(old.model for old in history if old.training["recipe"] == ours.training["recipe"])}
    return any(version.action == "rollback" and version.replaces in same for version in history)


def force(candidate: Candidate, serving: Serving, checks: list[Check], reason: str, by: str = "") -> Version:
    """Serve a model whatever the gate said in its `checks`."""
    with serving.lock():
        served = serving.served()
        if served and served.model == candidate.version.model and serving.is_whole(served):
            raise InputError(f"The model of run {candidate.version.run} is already served, as version {served.number}.")
        forced = candidate._replace(version=candidate.version._replace(action="forced", reason=reason, by=by))
        return forced.add_to(serving, checks or [Check(None, "The gate did not judge this model.")])


def roll_back(serving: Serving, number: int | None, reason: str, by: str = "") -> Version:
    """Serve an earlier version again, under a new number, because servers load the highest."""
    with serving.lock():
        kept, history = serving.numbers(), serving.history()
        if not kept:
            raise InputError(f"{serving.location} has no versions.")
        served = serving.version(kept[-1])
        if number is None:
            refused = {served.model, *(version.replaces for version in history if version.action == "rollback")}
            earlier = [old.number for old in history if old.number in kept and old.model not in refused]
            if not earlier:
                raise InputError(f"There is no model from before version {served.number} to go back to.")
            number = max(earlier)
        if number not in kept:
            raise InputError(f"There is no version {number}. {serving.location} has {', '.join(map(str, kept))}.")
        target = serving.version(number)
        if target.model == served.model:
            raise InputError(f"The model of version {number} is already the served one.")
        folder = serving.folder(number)
        body = storage.read(f"{folder}/{MODEL_CARD}").decode().partition("\n\n")[2]
        found = inventory.files_in(folder, lambda path: path not in (VERSION_FILE, MODEL_CARD))
        files = target.files or opened_files(found)
        restored = target._replace(action="rollback", reason=reason or f"back to version {number}", by=by, files=files)
        return serving.add(folder, restored, lambda version: f"{heading(version)}\n\n{body}")
