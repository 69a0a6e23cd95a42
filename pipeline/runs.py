"""The work directory, and the record of one run in it.

runs/<id>/            run.json, report.html, verdict.json
steps/<step>/<key>/   a step's output. The key is a digest of its inputs; manifest.json marks it finished
records/              converted photos, shared by all runs
embeddings/           embeddings, shared by all runs
unpacked/             the contents of archives
"""

import re
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..components import formats, storage
from ..components.dataset import Dataset
from ..components.digests import digest
from ..components.parallel import map_ahead
from ..components.publish.versions import Serving
from ..components.records import RecordStore
from .config import Config

if TYPE_CHECKING:
    from ..components.embeddings import Embeddings
    from ..components.sources import Listing


@dataclass
class RunRecord:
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
    steps: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Per step: its key, its seconds, and whether an earlier run's output was reused."""
    result: dict[str, Any] = field(default_factory=dict)


@dataclass
class Run:
    config: Config
    record: RunRecord
    listing: "Listing | None" = None
    will_train: bool = False
    """Whether training is to follow the transform step, here or as a task of its own."""
    _reports: dict[str, dict[str, Any]] = field(default_factory=dict)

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
        manifest = f"{self.output(step)}/manifest.json"
        if manifest not in self._reports:
            self._reports[manifest] = formats.read_document(manifest)["report"]
        return self._reports[manifest]

    @property
    def saved_model(self) -> str:
        return f"{self.output('export')}/saved_model"

    @cached_property
    def store(self) -> RecordStore:
        return RecordStore(f"{self.config.workdir}/records/{self.config.geometry.decoded_side}")

    @property
    def dataset(self) -> Dataset:
        return Dataset(self.output("split"), self.store)

    @property
    def embeddings(self) -> "Embeddings":
        from ..components.embeddings import Embeddings

        return Embeddings(f"{self.config.workdir}/embeddings", self.store, self.config.beam)

    @property
    def serving(self) -> Serving:
        return serving_of(self.config)

    def save(self) -> None:
        formats.write_document(f"{self.folder}/run.json", asdict(self.record))

    @classmethod
    def of(cls, record: RunRecord, workdir: str) -> "Run":
        """A recorded run, in a work directory that may have moved since."""
        return cls(Config.model_validate(record.settings | {"workdir": workdir}), record)


def serving_of(config: Config) -> Serving:
    return Serving(config.serving_dir or f"{config.workdir}/serving")


def safe_run_id(name: str) -> str:
    """A name that any store takes. Names that had to change stay distinct."""
    safe = re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip(".")[:100]
    return safe if safe == name else f"{safe}-{digest(name)[:6]}"


def run_folder(workdir: str, run_id: str) -> str:
    return f"{workdir}/runs/{safe_run_id(run_id)}"


def load_record(workdir: str, run_id: str) -> RunRecord | None:
    try:
        return RunRecord(**formats.read_document(f"{run_folder(workdir, run_id)}/run.json"))
    except FileNotFoundError:
        return None


def all_records(workdir: str) -> list[RunRecord]:
    """In the order of their data, oldest first."""
    records = map_ahead(lambda run_id: load_record(workdir, run_id), storage.children(f"{workdir}/runs"), 16)
    return sorted(filter(None, records), key=lambda record: (record.data_day, record.listed_at))
