"""Connects a run to the gate and the serving directory."""

from functools import partial
from typing import Any

from ..components import formats, storage
from ..components.digests import digest
from ..components.publish import Candidate, Verdict, publish
from ..components.publish.versions import Version
from . import training
from .runs import Run


def candidate(run: Run) -> Candidate:
    record, scores = run.record, run.report("evaluate")
    # The manifests of release 0.1.0 have no recipe.
    lineage = {"key": run.key("train"), "recipe": run.report("train").get("recipe") or training.recipe(run)}
    version = Version(run.key("export"), record.id, record.data_day, record.listed_at, scores["accuracy"], lineage)
    return Candidate(run.saved_model, version, scores, run.report("split")["splits"])


def execute(run: Run, output: str) -> Verdict:
    return publish(candidate(run), run.serving, run.config.gate, partial(_comparison, run))


def _comparison(run: Run, served: Version) -> dict[str, Any]:
    """Kept, so that repeating a run that was held back does not score both models again."""
    location = f"{run.output('evaluate')}/against/{digest(served.model)}.json"
    if not storage.exists(location):
        from ..components.publish.compare import compare

        folders = (run.serving.folder(served.number), run.output("train"), run.output("evaluate"))
        formats.write_document(location, compare(*folders, run.dataset, run.embeddings))
    return formats.read_document(location)
