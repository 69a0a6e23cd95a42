"""What a run gives back: the result that `--json` prints, the report and the predictions."""

from collections.abc import Collection
from contextlib import suppress

from ...components.core.data import reports
from ...components.core.data.dataset import SPLITS
from ...components.core.data.photo_index import read_index
from ...components.core.data.reports import RunResult
from ...components.core.serving.fate import Fate, fate_of
from ...components.core.store import storage
from ...components.core.store.keys import digest
from ..wiring.converting import check_records
from .facts import StepEntry, all_runs
from .outputs import whole_manifest
from .run import Run

# A recorded result is replaced only when one of these changes, so that a repeat leaves it as it was.
TELLING = ("seconds", "outcome", "version", "reasons", "index", "saved_model")
PREDICTIONS = "predictions.csv"


def conclude(run: Run, goes_further: bool) -> RunResult:
    """Bring the run's recorded result and its files up to date, and return this call's result."""
    facts, fate = run.facts, _fate(run)
    if [*run.passed][-1] == [*facts.steps][-1]:
        result = _result(run, facts.steps)
        if any(result.get(key) != facts.result.get(key) for key in TELLING):
            facts.result = result
            run.save()
        _write_run_files(run, fate)
    # A run that is taken further a step at a time reports all its work, and a repeat only its own.
    own = {name: entry for name, entry in run.passed.items() if not (goes_further and entry["reused"])}
    result = _result(run, {name: own.get(name) or facts.steps[name] for name in run.passed})
    result["notices"] = run.notices + result["notices"]
    if fate.state:
        result["state"] = fate.state
    return result


def refresh_report(run: Run) -> None:
    check_records(run, run.output("convert"))
    _write_run_files(run, _fate(run))


def _fate(run: Run) -> Fate:
    if "export" not in run.facts.steps:
        return Fate("", [])
    return fate_of(run.key("export"), run.facts.listed_at, run.serving.history())


def _result(run: Run, done: dict[str, StepEntry]) -> RunResult:
    converted, reused = run.report(reports.ConvertReport), [name for name, entry in done.items() if entry["reused"]]
    indexed = run.report(reports.SplitReport) if "split" in done else converted
    result = RunResult(
        run=run.facts.id,
        date=run.facts.day or run.facts.data_day or None,
        images=indexed.images | {"new": 0 if "convert" in reused else converted.new},
        index=f"{run.output(indexed.step)}/index.csv",
        notices=run.facts.notices + converted.notices,
        reused=reused,
        seconds={name: entry["seconds"] for name, entry in done.items()},
    )
    if isinstance(indexed, reports.SplitReport):
        result.update(splits=indexed.splits, records=f"{run.folder}/records.json")
        result["notices"] += indexed.notices
    if "transform" in done:
        result["classes"] = run.report(reports.TransformReport).classes
    if "embed" in done:
        result["device"] = run.report(reports.EmbedReport).device
    if "train" in done:
        result["device"] = run.report(reports.TrainReport).device or result.get("device", "CPU")
        result["tensorboard"] = f"{run.output('train')}/tensorboard"
    if "device" in result:
        result["embedded"] = _embedded(run, set(done) - set(reused))
    if "evaluate" in done:
        scores = run.report(reports.EvaluateReport)
        result.update(accuracy=scores.accuracy, interval=[*scores.interval], basis=scores.basis, scored=scores.photos)
        result.update(balanced_accuracy=scores.balanced_accuracy, baseline_accuracy=scores.baseline_accuracy)
        result["test_accuracy"] = scores.accuracy if scores.test_accuracy is None else scores.test_accuracy
        result["report"] = f"{run.folder}/report.html"
        result["notices"] += scores.notices
        if _has_outcomes(run):
            result["predictions"] = f"{run.folder}/{PREDICTIONS}"
    if "export" in done:
        result["saved_model"] = run.saved_model
    if "publish" in done and (verdict := run.verdict()):
        result.update(published=verdict.outcome == "published", outcome=verdict.outcome, version=verdict.version)
        result["reasons"] = [check.text for check in verdict.checks if check.failed]
        result["remedies"] = verdict.remedies
        result["serving_dir"] = run.serving.location
        if verdict.forecast:
            result["previous_model"] = verdict.forecast.model_dump()
    return result


def _has_outcomes(run: Run) -> bool:
    """Evaluations of releases up to 0.2.0 have none."""
    return "evaluate" in run.facts.steps and run.report(reports.EvaluateReport).test_accuracy is not None


def _embedded(run: Run, steps: Collection[str]) -> int:
    by_embed = run.report(reports.EmbedReport).new if "embed" in steps else 0
    return by_embed + (run.report(reports.TrainReport).embedded if "train" in steps else 0)


def _write_run_files(run: Run, fate: Fate) -> None:
    """Write the list of shards, the report and the predictions, unless they are there and say the same."""
    done = run.facts.steps
    if "split" not in done:
        return
    names = ("records.json", "report.html", PREDICTIONS, "written")
    shards, report, predictions, marker = (f"{run.folder}/{name}" for name in names)
    checksums = [item.checksum for item in run.manifest(reports.SplitReport).files.values()]
    shown = ([run.facts.result.get(key) for key in TELLING], checksums, fate.events, run.config.gate, run.folder)

    def state() -> bytes:
        files = [shards, *([report] if "evaluate" in done else []), *([predictions] if _has_outcomes(run) else [])]
        return digest(shown, [file.size for file in map(storage.stat, files) if file]).encode()

    with suppress(FileNotFoundError):
        if storage.read(marker) == state():
            return
    storage.write_json(shards, {name: run.dataset.shards(name) for name in SPLITS})
    if "evaluate" in done:
        _write_report(run, fate, report)
    if _has_outcomes(run):
        _write_predictions(run, predictions)
    storage.write(marker, state())


def _write_predictions(run: Run, location: str) -> None:
    from ...components.core.data.outcome_table import OutcomeTable

    classes = list(run.report(reports.EvaluateReport).per_class)
    OutcomeTable.load(run.output("evaluate")).write_csv(read_index(run.output("split")), classes, location)


def _write_report(run: Run, fate: Fate, location: str) -> None:
    from ...components.report import Story, write_report

    facts = run.facts
    scored = [other for other in all_runs(run.config.workdir) if "accuracy" in other.result]
    earlier = [other for other in scored if other.order < facts.order]
    # Without days, "before" is what the last run on other photos had.
    keys = [other.steps["convert"]["key"] for other in earlier]
    before = next((run.output("convert", key) for key in reversed(keys) if key != run.key("convert")), None)
    story = Story(
        result=facts.result,
        split=run.report(reports.SplitReport),
        trained=run.report(reports.TrainReport),
        scores=run.report(reports.EvaluateReport),
        exported=run.report(reports.ExportReport) if "export" in facts.steps else None,
        verdict=run.verdict(),
        embedded=_embedded(run, facts.steps),
        settings=run.config.model_dump(mode="json") | {"gate": run.judged_settings()["gate"]},
        history=[(other.listed_at, other.result) for other in (*earlier, facts)],
        previous_index=before if before and whole_manifest(before, reports.ConvertReport) else None,
        events=fate.events,
    )
    write_report(story, run.dataset, run.output("evaluate"), location)
