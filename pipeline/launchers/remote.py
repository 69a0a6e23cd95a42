"""What the engines share: the description of a launch, and following one to its end."""

import json
import time
from typing import Any, NamedTuple, Protocol

from ...components.core.runtime import cluster
from ...components.core.runtime.errors import InputError, PhotomillError
from ...components.core.runtime.parallel import thread_limits
from ...components.core.runtime.progress import log
from .processes import ERROR_PREFIX, cleaning_up, error_of, first_failure
from .settings import Resources

# How the JSON of a run, of a version and of a list of versions begins.
RESULT_PREFIXES = ('{"run": ', '{"version": ', '[{"version": ', "[]")
# How long the engine may be out of reach, and how long members may outlast a chief that has succeeded.
OUTAGE_SECONDS, STRAGGLER_SECONDS = 300, 30


class Absent(PhotomillError):
    """The engine does not have what it was asked for."""


class Launch(NamedTuple):
    name: str
    """The same for every attempt at a run's step, so that an attempt can remove what a killed one left."""
    attempt: str
    arguments: list[str]
    roles: list[str]
    """One per member, in the order of their ranks."""
    resources: dict[str, Resources]

    def environment(self, role: str) -> dict[str, str]:
        """Without a member's rank and host, which only the engine knows."""
        resources = self.resources[role]
        limits = {cluster.CONTAINED: "1", "PHOTOMILL_MEMORY_MB": str(resources.memory_mb)}
        return limits | thread_limits(resources.cores) | {cluster.SIZE: str(len(self.roles)), cluster.JOB: self.attempt}


class Seen(NamedTuple):
    """One member, as the engine last showed it."""

    log: str = ""
    status: int | None = None
    note: str = ""
    """The engine's own words on why it is waiting, or why it has ended."""


class Engine(Protocol):
    def start(self) -> None: ...

    def look(self) -> dict[int, Seen]:
        """By rank. A member may be absent."""
        ...

    def remove(self) -> None:
        """End the launch and delete it, if it is there."""


def follow(engine: Engine, launch: Launch) -> Any:
    """Start a launch, show its log, and return the chief's result. Nothing of it stays on the engine."""
    with cleaning_up():
        engine.remove()
        try:
            engine.start()
            return _watch(engine, launch)
        finally:
            try:
                engine.remove()
            except PhotomillError as error:
                log.warning(f"{launch.name} may be left behind. {error}")


def _watch(engine: Engine, launch: Launch) -> Any:
    members = [_Followed(f"{role} {rank}" if len(launch.roles) > 1 else "") for rank, role in enumerate(launch.roles)]
    start = reached = chief_seen = time.monotonic()
    while True:
        try:
            for rank, seen in engine.look().items():
                members[rank].update(seen)
            reached = time.monotonic()
        except PhotomillError as error:
            if isinstance(error, InputError) or time.monotonic() - reached > OUTAGE_SECONDS:
                raise
        codes = [member.status for member in members]
        if codes[0] is None:
            chief_seen = time.monotonic()
        if codes[0] == 0:
            if None not in codes or time.monotonic() - chief_seen > STRAGGLER_SECONDS:
                return members[0].result(launch.name)
        elif code := first_failure(codes):
            raise error_of(code, members[codes.index(code)].cause(launch.name))
        # Quick for a short step, and light on the engine for a long one.
        time.sleep(min(5, 0.3 + (time.monotonic() - start) / 100))


class _Followed:
    def __init__(self, name: str) -> None:
        self.name, self.note = name, ""
        self.status: int | None = None
        self.lines: list[str] = []

    def update(self, seen: Seen) -> None:
        if self.status is not None:
            return
        lines = seen.log.split("\n")
        if seen.status is None or not lines[-1]:
            lines.pop()
        if lines:
            # A log that has shrunk was rotated.
            for line in lines[len(self.lines) if len(lines) >= len(self.lines) else 0 :]:
                if not line.startswith((*RESULT_PREFIXES, ERROR_PREFIX)):
                    log.info(f"[{self.name}] {line}" if self.name else line)
            self.lines = lines
        if seen.status is None and seen.note not in ("", self.note):
            log.info(f"  waiting: {seen.note}")
        self.status, self.note = seen.status, seen.note

    def result(self, launch: str) -> Any:
        if text := self._last(RESULT_PREFIXES):
            return json.loads(text)
        raise PhotomillError(f"{launch} has ended, but its log has no result.")

    def cause(self, launch: str) -> str:
        ending = f"{self.name or launch} ended with status {self.status}. {self.note}".strip()
        return self._last(ERROR_PREFIX).removeprefix(ERROR_PREFIX) or ending

    def _last(self, prefix: str | tuple[str, ...]) -> str:
        return next((line for line in reversed(self.lines) if line.startswith(prefix)), "")
