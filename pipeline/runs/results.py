"""What a run gives back: the result that `--json` prints, and the report."""

from contextlib import suppress
from typing import Any

from ...components.core.data.buckets import SPLITS
from ...components.core.serving.fate import Fate, fate_of
from ...components.core.store import storage
from ...components.core.store.digests import digest
from ..wiring.converting import check_records
from .outputs import whole_manifest
from .run import Run, StepEntries, all_records

# A recorded result is replaced only when one of these changes, so that a repeat leaves it as it was.
FACTS = ("seconds", "outcome", "version", "reasons", "index", "saved_model")


def conclude(run: Run, goes_further: bool) -> dict[str, Any]:
    """Bring the record's result and files up to date, and return this call's result."""
    record, fate = run.record, _fate(run)
    if list(run.passed) == list(record.steps):
        result = _result(run, record.steps)
        if any(result.get(fact) != record.result.get(fact) for fact in FACTS):
            record.result = result
            run.save()
        _write_run_files(run, fate)
    # A run that is taken further a step at a time reports all its work, and a repeat only its own.
    steps = {
        name: record.steps[name] if goes_further and entry["reused"] else entry for name, entry in run.passed.items()
    }
    result = _result(run, steps)
    return result | {"notices": run.notices + result["notices"]} | ({"state": fate.state} if fate.state else {})


def refresh_report(run: Run) -> None:
    check_records(run, run.output("convert"))
    _write_run_files(run, _fate(run))


def _fate(run: Run) -> Fate:
    if "export" not in run.record.steps:
        return Fate("", [])
    return fate_of(run.key("export"), run.record.listed_at, run.serving.history())


def _result(run: Run, done: StepEntries) -> dict[str, Any]:
    record = run.record
    indexed = "split" if "split" in done else "convert"
    new = 0 if done["convert"]["reused"] else run.report("convert")["new"]
    result: dict[str, Any] = {
        "run": record.id,
        "date": record.day or record.data_day or None,
        "images": run.report(indexed)["images"] | {"new": new},
        "index": f"{run.output(indexed)}/index.csv",
        # The manifests of releases up to 0.2.0 have no notices for this step.
        "notices": [*record.notices, *run.report("convert").get("notices", [])],
    }
    if "split" in done:
        result |= {"splits": run.report("split")["splits"], "records": f"{run.folder}/records.json"}
        result["notices"] += run.report("split")["notices"]
    if "transform" in done:
        result["classes"] = run.report("transform")["classes"]
    if "train" in done:
        trained = run.report("train")
        result |= {"device": trained["device"], "embedded": 0 if done["train"]["reused"] else trained["embedded"]}
        result["tensorboard"] = f"{run.output('train')}/tensorboard"
    if "evaluate" in done:
        result |= {key: run.report("evaluate")[key] for key in ("accuracy", "interval")}
        result["report"] = f"{run.folder}/report.html"
    if "export" in done:
        result["saved_model"] = run.saved_model
    if "publish" in done:
        verdict = run.report("publish")
        result |= {
            "published": verdict["outcome"] == "published",
            "outcome": verdict["outcome"],
            "version": verdict["version"],
            "reasons": [text for passed, text in verdict["checks"] if not passed],
            "serving_dir": run.serving.location,
        }
    result["reused"] = [name for name, step in done.items() if step["reused"]]
    return result | {"seconds": {name: step["seconds"] for name, step in done.items()}}


def _write_run_files(run: Run, fate: Fate) -> None:
    """Write the list of shards and the report, unless they are there and say the same."""
    done = run.record.steps
    if "split" not in done:
        return
    shards, report, marker = (f"{run.folder}/{name}" for name in ("records.json", "report.html", "written"))
    checksums = [item[-1] for item in run.manifest("split").get("files", {}).values()]
    facts = ([run.record.result.get(fact) for fact in FACTS], checksums, fate.events, run.config.gate, run.folder)

    def state() -> bytes:
        files = (shards, report) if "evaluate" in done else (shards,)
        return digest(facts, [file and file.size for file in map(storage.stat, files)]).encode()

    with suppress(FileNotFoundError):
        if storage.read(marker) == state():
            return
    storage.write_json(shards, {name: run.dataset.shards(name) for name in SPLITS})
    if "evaluate" in done:
        _write_report(run, fate, report)
    storage.write(marker, state())


def _write_report(run: Run, fate: Fate, location: str) -> None:
    from ...components.report import RunFacts, write_report

    record = run.record
    earlier = [
        other for other in all_records(run.config.workdir) if other.order < record.order and "accuracy" in other.result
    ]
    # Without days, "before" is what the last run on other photos had.
    keys = [other.steps["convert"]["key"] for other in earlier]
    before = next((run.output("convert", key) for key in reversed(keys) if key != run.key("convert")), None)
    facts = RunFacts(
        result=record.result,
        reports={name: run.report(name) for name in record.steps},
        settings=run.config.model_dump(mode="json") | {"gate": run.judged_settings()["gate"]},
        listed_at=record.listed_at,
        history=[other.result | {"listed_at": other.listed_at} for other in earlier],
        previous_index=before if before and whole_manifest(before, "convert") else None,
        events=fate.events,
    )
    write_report(facts, run.dataset, run.output("evaluate"), location)
