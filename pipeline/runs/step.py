"""What a step declares. `steps.py` lists the steps."""

from collections.abc import Callable
from typing import NamedTuple

from ...components.core.data.reports import Report
from ...components.core.store import storage
from ..config import Config
from .run import Run


class Step(NamedTuple):
    report: type[Report]
    needs: Callable[[Config], list[str]]
    key: Callable[[Run], str] | None
    """A digest of all that decides the output. Without one, the output belongs to the run and is never reused."""
    make: Callable[[Run, str], Report | None]
    """Writes into the given folder. It must be a module's own function, since another process may call it."""
    prepare: Callable[[Run, str], None] = lambda run, output: storage.remove(output)
    """Readies the folder, in which an earlier attempt may have left files."""
    check_first: Callable[[Run], None] = lambda run: None
    """Before the run's first step, finds a fault that would otherwise show only after long work."""
    check: Callable[[Run, str], None] | None = None
    """For an output that points into the shared caches. Raises `DamagedFile` if they no longer hold that."""
    defining: tuple[str, ...] = ()
    """Files that hold a run's photos, splits or model. Making these again can give something else."""
    settled_by: str = ""
    """A named run's output follows the current release until this later step has finished."""
    uses_workers: Callable[[Config], bool] = lambda config: False
    """Whether the training workers make it together. All but the chief return no report."""

    @property
    def name(self) -> str:
        return self.report.step
