"""Puts a run's case before the gate. Only a run that has a model to judge imports this, and NumPy with it."""

import shlex

import numpy as np

from ...components.core.data.dataset import Example
from ...components.core.data.ledger import Ledger
from ...components.core.data.reports import Check, EvaluateReport, KernelStage, TrainReport, TransformReport
from ...components.core.models.encoder import Description
from ...components.core.runtime.errors import DamagedFile
from ...components.core.serving.saved_model import description
from ...components.core.serving.versions import Version, best_recent
from ...components.core.sources.renaming import Renaming, classes_by_id
from ...components.publish import Judgement, gate
from ...components.publish.evidence import Witness, forecast, ledger_of
from ...components.publish.gate.case import Case, Scope, Served, Trusted, Yardstick
from ..runs.run import Run
from . import trusted_images


def own_ledger(run: Run) -> Ledger:
    head = run.report(TrainReport).stages.get("head")
    is_updated = isinstance(head, KernelStage) and head.added is not None
    return ledger_of(run.dataset, run.output("train"), run.output("evaluate"), is_updated)


def judgement(run: Run, settings_digest: str, history: list[Version], served: Version | None) -> Judgement:
    ours, scores, config = own_ledger(run), run.report(EvaluateReport), run.config
    skipped = tuple(map(str, config.source.skip_days))
    scope = Scope(run.facts.first_day, skipped, tuple(config.labels.rename.items()))
    case, witness, earlier = Case(ours, scores.accuracy, scores.basis, scores.per_class, scope=scope), None, None
    if served:
        folder = run.serving.folder(served.number)
        classes = description(folder).classes
        names = _names(run, served, classes)
        witness = Witness(folder, names, run.dataset, run.embedder().store)
        yardstick = _yardstick(run, served) or witness.without_ledger(served, ours)
        answers, best = witness.on_new_photos(ours, yardstick.ledger), best_recent(history)
        ids = {name: at for at, name in enumerate(run.report(TransformReport).classes)}
        by_id = enumerate(classes_by_id(classes, names))
        renumbered = tuple(name for at, name in by_id if name in yardstick.classes and ids.get(name, at) != at)
        has_other_settings = served.training.get("settings", settings_digest) != settings_digest
        case = case._replace(
            served=Served(yardstick, answers, has_other_settings, renumbered),
            best=_yardstick(run, best) if best.number != served.number else None,
        )
        earlier = forecast(served, answers, yardstick.classes)
    if config.gate.trusted_images:
        case = case._replace(trusted=_trusted(run, ours, witness))

    findings = gate.judge(case, config.gate)
    remedies = [remedy for finding in findings if finding.passed is False for remedy in finding.remedies]
    promote = f"photomill promote {run.facts.id} --workdir {shlex.quote(config.workdir)} --reason '…'"
    checks = [Check(finding.passed, finding.text) for finding in findings]
    return Judgement(checks, [*dict.fromkeys(remedies), f"To serve it anyway: {promote}"], earlier)


def _names(run: Run, version: Version, classes: list[str]) -> dict[str, str]:
    renaming = Renaming(run.config.labels.rename, run.config.source.case_sensitive_labels)
    return renaming.since(version.renames or {}, classes)


def _yardstick(run: Run, version: Version) -> Yardstick | None:
    """None if the version has no ledger."""
    try:
        ledger = Ledger.load(run.serving.ledger(version))
    except FileNotFoundError:
        return None
    except DamagedFile as damage:
        run.tell(f"{damage.location} is damaged, so the gate knows less of version {version.number}.")
        return None
    ledger = ledger.renamed(_names(run, version, np.unique(ledger.labels).tolist()))
    return Yardstick(version.number, version.accuracy, sorted(set(ledger.labels.tolist()) - {""}), ledger)


def _trusted(run: Run, ours: Ledger, served: Witness | None) -> Trusted:
    classes, embedder = sorted(set(ours.labels.tolist())), run.embedder()
    photos = [photo for photo in trusted_images.converted(run, classes) if photo.status == "accepted"]
    photos, records = [photo for photo in photos if photo.label in classes], run.store.records()
    examples = [Example.of(records[photo.id], photo.label) for photo in photos]
    if (encoder := Description.load(run.output("train")).encoder).is_current:
        embedder.add_missing(encoder, examples)
    labelled = Ledger.unjudged((one.id for one in photos), (one.label for one in photos), (one.day for one in photos))
    answers = Witness(run.saved_model, {}, run.dataset, embedder.store).answers(labelled, examples, exact=True)
    return Trusted(answers, served.answers(labelled, examples, exact=True) if served else None)
