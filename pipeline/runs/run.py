"""The work directory, and the record of one run in it.

runs/<id>/            run.json, report.html, verdict.json
steps/<step>/<key>/   a step's output. The key is a digest of its inputs; manifest.json marks it finished
records/              converted photos, shared by all runs
embeddings/           embeddings, shared by all runs
unpacked/             the contents of archives
inventory.json        what the last three should hold
"""

import re
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...components.core.data.dataset import Dataset
from ...components.core.data.records import RecordStore
from ...components.core.runtime.days import latest_day
from ...components.core.runtime.errors import DamagedFile
from ...components.core.runtime.parallel import map_ahead
from ...components.core.runtime.progress import log
from ...components.core.serving.versions import Serving
from ...components.core.store import formats, storage
from ...components.core.store.code_versions import code_tag
from ...components.core.store.digests import digest
from ..config import Config
from .outputs import MANIFEST
from .recorded_settings import config_of

if TYPE_CHECKING:
    from ...components.core.models.embeddings import Embeddings
    from ...components.core.sources import Listing

# Per step: its `key`, its `seconds`, whether an earlier run's output was `reused`, and its `content` if it has one.
StepEntries = dict[str, dict[str, Any]]


@dataclass
class RunRecord:
    """What has happened in a run. Steps are added to it; its photos, split and model are never replaced."""

    id: str
    settings: dict[str, Any]
    day: str
    """The date that the run was asked for, if any."""
    data_day: str
    """The newest day in its listing, if the source has days."""
    listed_at: str
    listing: str
    """Digest of the listing. Later steps go by this, so a source that grows meanwhile does not disturb them."""
    known_classes: list[str]
    served_number: int | None
    """What was served when the run began."""
    notices: list[str]
    code: dict[str, int] = field(default_factory=dict)
    """The versions of the code that began it."""
    steps: StepEntries = field(default_factory=dict)
    result: dict[str, Any] = field(default_factory=dict)

    def has_finished(self, step: str) -> bool:
        """Training has an entry from its start, with no seconds yet."""
        entry = self.steps.get(step)
        return entry is not None and (step != "train" or bool(entry["seconds"] or entry["reused"]))

    @property
    def order(self) -> tuple[str, str]:
        """Sorts runs by their data, oldest first. A mistyped future day does not stay the newest for ever."""
        return min(self.data_day, latest_day(self.listed_at)), self.listed_at


@dataclass
class Run:
    """A record, and what one call needs to take it further."""

    config: Config
    record: RunRecord
    listing: "Listing | None" = None
    is_named: bool = False
    """Whether it was asked for by its name, so that no other run can stand in for it."""
    will_train: bool = False
    """Whether training is to follow the transform step, here or as a task of its own."""
    generation: str = ""
    """Of the shared caches. It changes whenever they lose a file."""
    passed: StepEntries = field(default_factory=dict)
    """The steps as this call met them. In a repeat they are reused, whatever the record says."""
    notices: list[str] = field(default_factory=list)
    """Of this call."""

    @property
    def folder(self) -> str:
        return run_folder(self.config.workdir, self.record.id)

    def key(self, step: str) -> str:
        return self.record.steps[step]["key"]

    def output(self, step: str, key: str | None = None) -> str:
        return f"{self.config.workdir}/steps/{step}/{key or self.key(step)}"

    def report(self, step: str) -> dict[str, Any]:
        """What a finished step said of its work."""
        if step == "publish":
            return formats.read_document(f"{self.folder}/verdict.json")
        return self.manifest(step)["report"]

    def manifest(self, step: str) -> dict[str, Any]:
        output = self.output(step)
        if output not in self.manifests:
            self.manifests[output] = formats.read_document(f"{output}/{MANIFEST}")
        return self.manifests[output]

    @cached_property
    def manifests(self) -> dict[str, dict[str, Any]]:
        """Those that have been read, by their output folder."""
        return {}

    def judged_settings(self) -> dict[str, Any]:
        """The recorded settings, with the gate of the last verdict. Those of releases up to 0.2.0 note none."""
        verdict = self.report("publish") if self.record.has_finished("publish") else {}
        return self.record.settings | {"gate": verdict.get("gate", self.record.settings["gate"])}

    @property
    def model(self) -> str:
        """Names the trained weights by their content. Releases up to 0.2.0 named them by their inputs."""
        return self.record.steps["train"].get("content") or self.key("train")

    @property
    def saved_model(self) -> str:
        return f"{self.output('export')}/saved_model"

    @property
    def store(self) -> RecordStore:
        name = f"{self.config.geometry.decoded_side}{code_tag('decode', versions=self.record.code)}"
        return RecordStore(f"{self.config.workdir}/records/{name}")

    @property
    def dataset(self) -> Dataset:
        return Dataset(self.output("split"), self.store)

    @property
    def embeddings(self) -> "Embeddings":
        from ...components.core.models.embeddings import Embeddings

        return Embeddings(f"{self.config.workdir}/embeddings", self.store, self.config.beam)

    @property
    def serving(self) -> Serving:
        return serving_of(self.config)

    def tell(self, notice: str) -> None:
        """Log it at once too, since a run that fails prints no summary."""
        log.warning(f"  {notice}")
        self.notices.append(notice)

    def save(self) -> None:
        formats.write_document(f"{self.folder}/run.json", asdict(self.record))

    @classmethod
    def of(cls, record: RunRecord, workdir: str) -> "Run":
        """A recorded run, in a work directory that may have moved since."""
        return cls(config_of(record.settings, workdir), record)


def serving_of(config: Config) -> Serving:
    return Serving(config.serving_dir or f"{config.workdir}/serving")


def safe_run_id(name: str) -> str:
    """A name that any store takes. Names that had to change stay distinct, and a safe one never changes."""
    safe = re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip(".")
    return name if safe == name and len(name) <= 120 else f"{safe[:100]}-{digest(name)[:6]}"


def run_folder(workdir: str, run_id: str) -> str:
    return f"{workdir}/runs/{safe_run_id(run_id)}"


def load_record(workdir: str, run_id: str) -> RunRecord | None:
    try:
        return RunRecord(**formats.read_document(f"{run_folder(workdir, run_id)}/run.json"))
    except FileNotFoundError:
        return None


def readable_record(workdir: str, run_id: str) -> RunRecord | None:
    """For looking at other runs, whose damage must not stop this one."""
    try:
        return load_record(workdir, run_id)
    except DamagedFile as damage:
        log.warning(f"  {damage}")
        return None


def all_records(workdir: str) -> list[RunRecord]:
    """In the order of their data, oldest first."""
    records = map_ahead(lambda run_id: readable_record(workdir, run_id), storage.children(f"{workdir}/runs"), 16)
    return sorted(filter(None, records), key=lambda record: record.order)
