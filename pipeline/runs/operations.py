"""Serves another model at a person's word, and brings the reports up to date."""

from ...components.core.data.reports import ExportReport
from ...components.core.runtime.errors import DamagedFile, InputError, PhotomillError
from ...components.core.runtime.progress import log
from ...components.core.serving.versions import Version
from ...components.core.store import storage
from ...components.core.store.locks import lock
from ...components.publish import force, roll_back
from ..config import Config
from ..wiring.publishing import candidate
from .facts import all_runs, load_facts
from .outputs import MANIFEST, checked_manifest
from .queries import check_workdir, recorded_run
from .results import refresh_report
from .run import serving_of


def promote(config: Config, run_id: str, reason: str) -> Version:
    check_workdir(config)
    with lock(f"{config.workdir}/locks/workdir", shared=True):
        facts = load_facts(config.workdir, run_id)
        if facts is None or "export" not in facts.steps:
            raise InputError(
                f"{config.workdir} has no run {run_id} with an exported model. `photomill runs` lists them."
            )
        run = recorded_run(facts, config)
        try:
            if not (manifest := checked_manifest(run.output("export"), ExportReport)):
                raise DamagedFile(f"{run.output('export')}/{MANIFEST}", "it is missing")
            run.manifests[run.output("export")] = manifest
            version = force(candidate(run), run.serving, reason)
        except (DamagedFile, FileNotFoundError) as error:
            damage = DamagedFile.of(error)
            if not storage.is_inside(damage.location, f"{config.workdir}/steps"):
                raise
            remedy = f"`photomill export --run-id {facts.id}` makes it again."
            raise PhotomillError(f"{damage.location} is damaged ({damage.cause}). {remedy}") from None
    _refresh_reports(run.config, version)
    return version


def rollback(config: Config, number: int | None, reason: str) -> Version:
    version = roll_back(serving_of(config), number, reason)
    _refresh_reports(config, version)
    return version


def _refresh_reports(config: Config, version: Version) -> None:
    """Of the runs whose model `version` is or replaces. It is served already, so a failure here only warns."""
    for facts in all_runs(config.workdir):
        exported = facts.steps.get("export")
        if exported and exported["key"] in (version.model, version.replaces) and facts.result:
            try:
                with lock(f"{config.workdir}/locks/workdir", shared=True):
                    refresh_report(recorded_run(facts, config))
            except (PhotomillError, OSError) as error:
                log.warning(f"The report of run {facts.id} is out of date. {error}")
