"""Connects a run to the gate and the serving directory."""

from contextlib import suppress
from functools import partial

from ...components.core.data.reports import EvaluateReport, ExportReport, SplitReport, TrainReport, Verdict
from ...components.core.runtime.days import now
from ...components.core.runtime.errors import DamagedFile
from ...components.core.serving.versions import Version
from ...components.core.store import formats
from ...components.core.store.digests import result_key
from ...components.publish import Candidate, publish
from ...components.publish.gate import Comparison
from ..runs.recorded_settings import config_of
from ..runs.run import Run


def candidate(run: Run) -> Candidate:
    facts, scores, key = run.facts, run.report(EvaluateReport), run.key("train")
    # The manifests of release 0.1.0 have no recipe.
    training = {"key": key, "recipe": run.report(TrainReport).recipe or key}
    training["content"] = facts.steps["train"].get("content", "")
    files = {path.removeprefix("saved_model/"): item for path, item in run.manifest(ExportReport).files.items()}
    version = Version(
        run.key("export"), facts.id, facts.data_day, facts.listed_at, scores.accuracy, training, files=files
    )
    return Candidate(run.saved_model, version, scores, run.report(SplitReport).splits)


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
    verdict = publish(candidate(run), run.serving, gate, partial(_comparison, run))
    earlier = [*last.earlier, last.model_copy(update={"earlier": []})] if last else []
    verdict = verdict.model_copy(update={"gate": gate.model_dump(), "at": now(), "earlier": earlier})
    formats.write_document(f"{folder}/verdict.json", verdict.model_dump())
    return verdict


def _comparison(run: Run, served: Version) -> Comparison:
    """Kept, so that repeating a run that was held back does not score both models again."""
    location = f"{run.output('evaluate')}/against/{result_key(('compare',), served.model)}.json"
    with suppress(FileNotFoundError, DamagedFile):
        return Comparison.model_validate(formats.read_document(location))
    from ...components.core.serving.predictor import Predictor
    from ...components.publish.compare import compare

    predictor, store = Predictor(run.serving.folder(served.number)), run.embedder().store
    comparison = compare(predictor, run.output("train"), run.output("evaluate"), run.dataset, store)
    formats.write_document(location, comparison.model_dump(), sealed=True)
    return comparison
