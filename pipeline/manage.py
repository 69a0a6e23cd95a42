"""Looks up runs, versions and models for the commands that do not run the chain."""

from typing import Any

from ..components import storage
from ..components.errors import InputError
from ..components.locks import lock
from ..components.publish import force
from ..components.publish.versions import Serving, Version
from .config import Config
from .publishing import candidate
from .runs import Run, all_records, load_record, serving_of


def check_workdir(config: Config) -> None:
    if not storage.children(f"{config.workdir}/runs"):
        raise InputError(f"{config.workdir} has no runs. Name the work directory with --workdir.")


def list_runs(config: Config) -> list[dict[str, Any]]:
    return [
        {
            "run": record.id,
            "date": record.day or record.data_day,
            "started": record.listed_at[:19],
            "photos": record.result.get("images", {}).get("accepted"),
            "accuracy": record.result.get("accuracy"),
            "outcome": record.result.get("outcome") or f"reached {[*record.steps][-1]}",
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
        run = Run.of(record, config.workdir)
        return force(candidate(run), serving_of(config) if config.serving_dir else run.serving, reason)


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
