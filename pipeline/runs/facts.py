"""What has happened in a run, as `runs/<id>/run.json` keeps it."""

import re
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict, cast

from ...components.core.data.reports import RunResult
from ...components.core.runtime.days import latest_day
from ...components.core.runtime.errors import DamagedFile
from ...components.core.runtime.parallel import map_ahead
from ...components.core.runtime.progress import log
from ...components.core.store import formats, storage
from ...components.core.store.keys import digest


class StepEntry(TypedDict):
    key: str
    seconds: float
    reused: bool
    """Whether an earlier run's output was taken."""
    content: NotRequired[str]
    """Digest of the step's defining files."""


@dataclass
class RunFacts:
    """Steps are added to a run; its photos, split and model are never replaced."""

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
    first_day: str = ""
    """Where its window began, if it had one."""
    code: dict[str, int] = field(default_factory=dict)
    """The versions of the code that began it."""
    steps: dict[str, StepEntry] = field(default_factory=dict)
    result: RunResult = field(default_factory=lambda: cast(RunResult, {}))

    def has_finished(self, step: str) -> bool:
        """Training has an entry from its start, with no seconds yet."""
        entry = self.steps.get(step)
        return entry is not None and (step != "train" or bool(entry["seconds"] or entry["reused"]))

    @property
    def order(self) -> tuple[str, str]:
        """Sorts runs by their data, oldest first. A mistyped future day does not stay the newest for ever."""
        return min(self.data_day, latest_day(self.listed_at)), self.listed_at


def safe_run_id(name: str) -> str:
    """A name that any store takes. Names that had to change stay distinct, and a safe one never changes."""
    safe = re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip(".")
    return name if safe == name and len(name) <= 120 else f"{safe[:100]}-{digest(name)[:6]}"


def run_folder(workdir: str, run_id: str) -> str:
    return f"{workdir}/runs/{safe_run_id(run_id)}"


def load_facts(workdir: str, run_id: str) -> RunFacts | None:
    try:
        return RunFacts(**formats.read_document(f"{run_folder(workdir, run_id)}/run.json"))
    except FileNotFoundError:
        return None


def readable_facts(workdir: str, run_id: str) -> RunFacts | None:
    """None for a damaged run too, since other runs' damage must not stop this one."""
    try:
        return load_facts(workdir, run_id)
    except DamagedFile as damage:
        log.warning(f"  {damage}")
        return None


def all_runs(workdir: str) -> list[RunFacts]:
    """In the order of their data, oldest first."""
    runs = map_ahead(lambda run_id: readable_facts(workdir, run_id), storage.children(f"{workdir}/runs"), 16)
    return sorted(filter(None, runs), key=lambda facts: facts.order)
