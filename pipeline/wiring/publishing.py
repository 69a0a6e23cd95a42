"""Connects a run to the serving directory: through the gate, or at a person's word."""

from functools import partial

from ...components.core.data.reports import EvaluateReport, ExportReport, SplitReport, TrainReport, Verdict
from ...components.core.runtime.days import now
from ...components.core.runtime.errors import DamagedFile, InputError, PhotomillError
from ...components.core.runtime.progress import log
from ...components.core.serving.versions import Version
from ...components.core.store import formats, locations
from ...components.core.store.keys import digest
from ...components.core.store.locks import lock
from ...components.publish import Candidate, Judgement, force, publish, roll_back
from ..config import Config, flat_settings
from ..runs.facts import all_runs, load_facts
from ..runs.outputs import MANIFEST, checked_manifest
from ..runs.queries import check_workdir, recorded_run
from ..runs.recorded_settings import OPERATIONAL, config_of
from ..runs.results import refresh_report
from ..runs.run import Run, serving_of

SHAPING = {"split", "image", "model", "augment", "train"}


def candidate(run: Run) -> Candidate:
    facts, scores, key = run.facts, run.report(EvaluateReport), run.key("train")
    # The manifests of release 0.1.0 have no recipe.
    training = {"key": key, "recipe": run.report(TrainReport).recipe or key, "settings": _settings_digest(run.config)}
    training["content"] = facts.steps["train"].get("content", "")
    files = {path.removeprefix("saved_model/"): item for path, item in run.manifest(ExportReport).files.items()}
    version = Version(run.key("export"), facts.id, facts.data_day, facts.listed_at, scores.accuracy, training)
    version = version._replace(files=files, renames=run.config.labels.rename)
    return Candidate(run.saved_model, version, scores, run.report(SplitReport), partial(_save_ledger, run))


def _settings_digest(config: Config) -> str:
    """Of the settings that shape a model. Defaults are left out, so that a release can add a setting."""
    shaping = config.model_dump(mode="json", include=SHAPING, exclude_defaults=True)
    return digest({key: value for key, value in flat_settings(shaping).items() if key not in OPERATIONAL})


def judge(run: Run, folder: str) -> Verdict:
    """Write the run's verdict. It stands, unless the model was held back and the gate has other settings now."""
    last, gate = run.verdict(), run.config.gate
    if last and config_of(run.judged_settings(), run.config.workdir).gate == gate:
        return last
    if last and last.outcome != "held_back":
        run.tell(f"The gate did not hold run {run.facts.id} back, so its new settings change nothing.")
        return last
    # A version names its run, so the run is on record before its model is published.
    run.save()
    verdict = publish(candidate(run), run.serving, partial(_judgement, run))
    earlier = [*last.earlier, last.model_copy(update={"earlier": []})] if last else []
    verdict = verdict.model_copy(update={"gate": gate.model_dump(), "at": now(), "earlier": earlier})
    formats.write_document(f"{folder}/verdict.json", verdict.model_dump())
    return verdict


def _judgement(run: Run, history: list[Version], served: Version | None) -> Judgement:
    from .gating import judgement

    return judgement(run, _settings_digest(run.config), history, served)


def _save_ledger(run: Run, location: str) -> None:
    from .gating import own_ledger

    own_ledger(run).save(location)


def promote(config: Config, run_id: str, reason: str, by: str = "") -> Version:
    check_workdir(config)
    with lock(f"{config.workdir}/locks/workdir", shared=True):
        facts = load_facts(config.workdir, run_id)
        if facts is None or "export" not in facts.steps:
            advice = "`photomill runs` lists them."
            raise InputError(f"{config.workdir} has no run {run_id} with an exported model. {advice}")
        run = recorded_run(facts, config)
        try:
            if not (manifest := checked_manifest(run.output("export"), ExportReport)):
                raise DamagedFile(f"{run.output('export')}/{MANIFEST}", "it is missing")
            run.manifests[run.output("export")] = manifest
            verdict = run.verdict()
            version = force(candidate(run), run.serving, verdict.checks if verdict else [], reason, by)
        except (DamagedFile, FileNotFoundError) as error:
            damage = DamagedFile.of(error)
            if not locations.is_inside(damage.location, f"{config.workdir}/steps"):
                raise
            remedy = f"`photomill export --run-id {facts.id}` makes it again."
            raise PhotomillError(f"{damage.location} is damaged ({damage.cause}). {remedy}") from None
    _refresh_reports(run.config, version)
    return version


def rollback(config: Config, number: int | None, reason: str, by: str = "") -> Version:
    version = roll_back(serving_of(config), number, reason, by)
    _refresh_reports(config, version)
    return version


def _refresh_reports(config: Config, version: Version) -> None:
    """Update the runs whose model `version` is or replaces. The version is served already, so a failure only warns."""
    for facts in all_runs(config.workdir):
        exported = facts.steps.get("export")
        if exported and exported["key"] in (version.model, version.replaces) and facts.result:
            try:
                with lock(f"{config.workdir}/locks/workdir", shared=True):
                    refresh_report(recorded_run(facts, config))
            except (PhotomillError, OSError) as error:
                log.warning(f"The report of run {facts.id} is out of date. {error}")
