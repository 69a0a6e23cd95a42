"""A run as one call sees it, and where its things lie in the work directory."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...components.core.data.dataset import Dataset
from ...components.core.data.records import RecordStore
from ...components.core.data.reports import Report, Verdict
from ...components.core.models.weights import weights_identity
from ...components.core.runtime.cluster import Cluster
from ...components.core.runtime.progress import log
from ...components.core.serving.versions import Serving
from ...components.core.sources import Listing
from ...components.core.store import formats
from ...components.core.store.keys import code_tag
from ...components.core.store.locks import lock
from ..config import Config
from ..step_names import STEP_NAMES
from .facts import RunFacts, StepEntry, load_facts, run_folder
from .outputs import Manifest, read_manifest
from .recorded_settings import config_of

if TYPE_CHECKING:
    from ...components.core.models.embedder import Embedder


@dataclass
class Run:
    config: Config
    facts: RunFacts
    listing: Listing | None = None
    is_named: bool = False
    """Whether it was asked for by its name, so that no other run can stand in for it."""
    is_shared: bool = False
    """Whether another call may be adding a step to it meanwhile."""
    afresh: RunFacts | None = None
    """What to go on with if this repeats a run, and turns out to differ from it."""
    generation: str = ""
    """Changes whenever the shared caches lose a file."""
    cluster: Cluster = field(default_factory=Cluster)
    call_ranks: Callable[[str], None] = lambda folder: None
    passed: dict[str, StepEntry] = field(default_factory=dict)
    """The steps as this call met them. In a repeat they are reused, whatever the facts say."""
    notices: list[str] = field(default_factory=list)
    manifests: dict[str, Manifest[Any]] = field(default_factory=dict)
    """The manifests that have been read, by their output folder."""

    @property
    def folder(self) -> str:
        return run_folder(self.config.workdir, self.facts.id)

    def key(self, step: str) -> str:
        return self.facts.steps[step]["key"]

    def output(self, step: str, key: str | None = None) -> str:
        return f"{self.config.workdir}/steps/{step}/{key or self.key(step)}"

    def report[AnyReport: Report](self, kind: type[AnyReport]) -> AnyReport:
        """What a finished step said of its work."""
        return self.manifest(kind).report

    def manifest[AnyReport: Report](self, kind: type[AnyReport]) -> Manifest[AnyReport]:
        output = self.output(kind.step)
        if output not in self.manifests:
            self.manifests[output] = read_manifest(output, kind)
        return self.manifests[output]

    def verdict(self) -> Verdict | None:
        if not self.facts.has_finished("publish"):
            return None
        return Verdict.model_validate(formats.read_document(f"{self.folder}/verdict.json"))

    def judged_settings(self) -> dict[str, Any]:
        """The recorded settings, with the gate of the last verdict. Those of releases up to 0.2.0 note none."""
        verdict = self.verdict()
        return self.facts.settings | ({"gate": verdict.gate} if verdict and verdict.gate else {})

    @cached_property
    def weights_identity(self) -> str:
        return weights_identity(self.config.model.backbone, self.config.model.weights)

    @property
    def model(self) -> str:
        """Names the trained weights by their content. Releases up to 0.2.0 named them by their inputs."""
        return self.facts.steps["train"].get("content") or self.key("train")

    @property
    def saved_model(self) -> str:
        return f"{self.output('export')}/saved_model"

    @property
    def trusted_index(self) -> str:
        """The folder with the index of `gate.trusted_images`."""
        return f"{self.folder}/trusted"

    @property
    def store(self) -> RecordStore:
        name = f"{self.config.geometry.decoded_side}{code_tag('decode', versions=self.facts.code)}"
        return RecordStore(f"{self.config.workdir}/records/{name}")

    @property
    def dataset(self) -> Dataset:
        return Dataset(self.output("split"), self.store)

    def embedder(self) -> "Embedder":
        from ...components.core.models.embedder import Embedder
        from ...components.core.models.embedding_store import EmbeddingStore

        return Embedder(EmbeddingStore(f"{self.config.workdir}/embeddings"), self.store, self.config.beam)

    @property
    def serving(self) -> Serving:
        return serving_of(self.config)

    def tell(self, notice: str) -> None:
        """Log the notice at once too, since a run that fails prints no summary."""
        log.warning(f"  {notice}")
        self.notices.append(notice)

    def save(self) -> None:
        workdir, facts = self.config.workdir, self.facts
        with lock(f"{workdir}/locks/facts-{facts.id}") if self.is_shared else nullcontext():
            stored = load_facts(workdir, facts.id) if self.is_shared else None
            steps = (stored.steps if stored else {}) | facts.steps
            facts.steps = {name: steps[name] for name in (*STEP_NAMES, *steps) if name in steps}
            formats.write_document(f"{self.folder}/run.json", asdict(facts))

    @classmethod
    def of(cls, facts: RunFacts, workdir: str) -> "Run":
        """A recorded run, in a work directory that may have moved since."""
        return cls(config_of(facts.settings, workdir), facts)


def serving_of(config: Config) -> Serving:
    return Serving(config.serving_dir or f"{config.workdir}/serving")
