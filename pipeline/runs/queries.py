"""Looks up runs, versions and models for the commands that do not run the chain."""

import functools
from typing import Any

from ...components.core.runtime.errors import DamagedFile, InputError, PhotomillError
from ...components.core.runtime.progress import log
from ...components.core.serving.fate import fate_of
from ...components.core.serving.versions import Serving, Version
from ...components.core.store import storage
from ...components.core.store.locks import lock
from ...components.publish import force, roll_back
from ..config import Config
from ..wiring.publishing import candidate
from .outputs import MANIFEST, checked_manifest
from .results import refresh_report
from .run import Run, RunRecord, all_records, load_record, serving_of


def check_workdir(config: Config) -> None:
    if not storage.children(f"{config.workdir}/runs"):
        raise InputError(f"{config.workdir} has no runs. Name the work directory with --workdir.")


def list_runs(config: Config) -> list[dict[str, Any]]:
    @functools.cache
    def history(serving: Serving) -> list[Version]:
        try:
            return serving.history()
        except PhotomillError as error:
            log.warning(f"Cannot tell which models are served. {error}")
            return []

    def state(run: Run) -> str:
        return fate_of(run.key("export"), "", history(run.serving)).state if "export" in run.record.steps else ""

    return [
        {
            "run": record.id,
            "date": record.day or record.data_day,
            "started": record.listed_at[:19],
            "photos": record.result.get("images", {}).get("accepted"),
            "accuracy": record.result.get("accuracy"),
            "outcome": record.result.get("outcome") or f"reached {[*record.steps][-1]}",
            "state": state(_run_of(record, config)),
        }
        for record in all_records(config.workdir)
    ]


def list_versions(config: Config) -> list[dict[str, Any]]:
    serving = serving_of(config)
    kept = serving.numbers()
    return [
        {
            "version": version.number,
            "state": "served" if [version.number] == kept[-1:] else "kept" if version.number in kept else "removed",
            "run": version.run,
            "accuracy": version.accuracy,
            "action": version.action,
            "at": version.at[:19],
            "by": version.by,
            "reason": version.reason,
        }
        for version in serving.history()
    ]


def promote(config: Config, run_id: str, reason: str) -> Version:
    check_workdir(config)
    with lock(f"{config.workdir}/locks/workdir", shared=True):
        record = load_record(config.workdir, run_id)
        if record is None or "export" not in record.steps:
            raise InputError(
                f"{config.workdir} has no run {run_id} with an exported model. `photomill runs` lists them."
            )
        run = _run_of(record, config)
        try:
            if not (manifest := checked_manifest(run.output("export"), "export")):
                raise DamagedFile(f"{run.output('export')}/{MANIFEST}", "it is missing")
            run.manifests[run.output("export")] = manifest
            version = force(candidate(run), run.serving, reason)
        except (DamagedFile, FileNotFoundError) as error:
            damage = DamagedFile.of(error)
            if not storage.is_inside(damage.location, f"{config.workdir}/steps"):
                raise
            remedy = f"`photomill export --run-id {record.id}` makes it again."
            raise PhotomillError(f"{damage.location} is damaged ({damage.cause}). {remedy}") from None
    _refresh_reports(run.config, version)
    return version


def rollback(config: Config, number: int | None, reason: str) -> Version:
    version = roll_back(serving_of(config), number, reason)
    _refresh_reports(config, version)
    return version


def _run_of(record: RunRecord, config: Config) -> Run:
    """With the serving directory that was asked for, or else its own."""
    run = Run.of(record, config.workdir)
    if config.serving_dir:
        run.config = run.config.model_copy(update={"serving_dir": config.serving_dir})
    return run


def _refresh_reports(config: Config, version: Version) -> None:
    """Of the runs whose model `version` is or replaces. It is served already, so a failure here only warns."""
    for record in all_records(config.workdir):
        if record.steps.get("export", {}).get("key") in (version.model, version.replaces) and record.result:
            try:
                with lock(f"{config.workdir}/locks/workdir", shared=True):
                    refresh_report(_run_of(record, config))
            except (PhotomillError, OSError) as error:
                log.warning(f"The report of run {record.id} is out of date. {error}")


def find_model(location: str | None, config: Config) -> str:
    """The SavedModel at `location`, or the newest version in it, or else the config's served model."""
    serving = Serving(storage.absolute(location)) if location else serving_of(config)
    if storage.exists(f"{serving.location}/saved_model.pb"):
        return serving.location
    if served := serving.served():
        return serving.folder(served.number)
    raise InputError(
        f"There is no model in {serving.location}. Name one with --model, or its work directory with --workdir."
    )


def check_output(csv: str) -> None:
    """A mistyped `--csv` must not replace a photo or a manifest."""
    location = storage.absolute(csv)
    if csv != "-" and storage.exists(location):
        file = storage.stat(location)
        if file is None or (file.size and not storage.read(location, 0, 64).startswith(b"source,label,probability")):
            raise InputError(f"{location} exists and does not hold predictions. Choose another name for --csv.")
