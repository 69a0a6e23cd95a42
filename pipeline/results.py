"""What a run gives back: the result that `--json` prints, and the report."""

from typing import Any

from ..components import storage
from ..components.buckets import SPLITS
from ..components.digests import digest
from .runs import Run, all_records


def result_of(run: Run) -> dict[str, Any]:
    record, done = run.record, run.record.steps
    indexed = "split" if "split" in done else "convert"
    new = 0 if done["convert"]["reused"] else run.report("convert")["new"]
    result: dict[str, Any] = {
        "run": record.id,
        "date": record.day or record.data_day or None,
        "images": run.report(indexed)["images"] | {"new": new},
        "index": f"{run.output(indexed)}/index.csv",
        "notices": list(record.notices),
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
        }
        result |= {
            "reasons": [text for passed, text in verdict["checks"] if not passed],
            "serving_dir": run.serving.location,
        }
    result["reused"] = [name for name, step in done.items() if step["reused"]]
    return result | {"seconds": {name: step["seconds"] for name, step in done.items()}}


def write_run_files(run: Run) -> None:
    """Write the list of shards and the report, unless an earlier attempt wrote them for the same outputs."""
    done, result = run.record.steps, run.record.result
    marker = f"{run.folder}/written"
    state = digest([step["key"] for step in done.values()], result.get("outcome"), result.get("version"), run.config)
    is_there = all(storage.exists(result[key]) for key in ("records", "report") if key in result)
    if is_there and storage.exists(marker) and storage.read(marker).decode() == state:
        return
    if "records" in result:
        storage.write_json(result["records"], {name: run.dataset.shards(name) for name in SPLITS})
    if "report" in result:
        _write_report(run)
    storage.write(marker, state.encode())


def _write_report(run: Run) -> None:
    from ..components.report import RunFacts, write_report

    record = run.record
    past = [other for other in all_records(run.config.workdir) if other.id != record.id and "accuracy" in other.result]
    earlier = [other for other in past if (other.data_day, other.listed_at) < (record.data_day, record.listed_at)]
    # Without days, "before" is what the last run on other photos had.
    before = [other for other in earlier if other.steps["convert"]["key"] != run.key("convert")]
    facts = RunFacts(
        result=record.result,
        reports={name: run.report(name) for name in record.steps},
        settings=record.settings,
        listed_at=record.listed_at,
        history=[other.result | {"listed_at": other.listed_at} for other in earlier],
        previous_index=run.output("convert", before[-1].steps["convert"]["key"]) if before else None,
    )
    write_report(facts, run.dataset, run.output("evaluate"), record.result["report"])
