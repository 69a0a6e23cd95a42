"""Connects a run to the gate and the serving directory."""

from contextlib import suppress
from functools import partial
from typing import Any

from ...components.core.runtime.days import now
from ...components.core.runtime.errors import DamagedFile
from ...components.core.serving.versions import Version
from ...components.core.store import formats, inventory
from ...components.core.store.digests import result_key
from ...components.publish import Candidate, publish
from ..runs.recorded_settings import config_of
from ..runs.run import Run

SAVED_MODEL = "saved_model/"


def candidate(run: Run) -> Candidate:
    record, scores, key = run.record, run.report("evaluate"), run.key("train")
    # The manifests of release 0.1.0 have no recipe.
    training = {"key": key, "recipe": run.report("train").get("recipe", key)}
    training["content"] = record.steps["train"].get("content", "")
    noted = inventory.parsed(run.manifest("export")["files"])
    files = {path.removeprefix(SAVED_MODEL): item for path, item in noted.items()}
    version = Version(
        run.key("export"), record.id, record.data_day, record.listed_at, scores["accuracy"], training, files=files
    )
    return Candidate(run.saved_model, version, scores, run.report("split")["splits"])


def judge(run: Run) -> None:
    """Write the run's verdict. It stands, unless the model was held back and the gate has other settings now."""
    earlier = []
    if run.record.has_finished("publish"):
        if config_of(run.judged_settings(), run.config.workdir).gate == run.config.gate:
            return
        last = run.report("publish")
        if last["outcome"] != "held_back":
            run.tell(f"The gate did not hold run {run.record.id} back, so its new settings change nothing.")
            return
        earlier = [*last.pop("earlier", []), last]
    verdict = publish(candidate(run), run.serving, run.config.gate, partial(_comparison, run))
    circumstances = {"gate": run.config.gate.model_dump(mode="json"), "at": now(), "earlier": earlier}
    formats.write_document(f"{run.folder}/verdict.json", verdict._asdict() | circumstances)


def describe(verdict: dict[str, Any]) -> str:
    return verdict["outcome"].replace("_", " ")


def _comparison(run: Run, served: Version) -> dict[str, Any]:
    """Kept, so that repeating a run that was held back does not score both models again."""
    location = f"{run.output('evaluate')}/against/{result_key(('compare',), served.model)}.json"
    with suppress(FileNotFoundError, DamagedFile):
        return formats.read_document(location)
    from ...components.publish.compare import compare

    folders = (run.serving.folder(served.number), run.output("train"), run.output("evaluate"))
    formats.write_document(location, compare(*folders, run.dataset, run.embeddings), sealed=True)
    return formats.read_document(location)
