"""The ways out of a hold, each as one line that can be pasted."""

import json
import shlex
from collections.abc import Iterable, Mapping

from .case import Scope

TRIAL = "To try settings without publishing, add --until evaluate"
OWN_WORKDIR = "If these are another project's photos, give it a --workdir and a serving_dir of its own"
MEND_LABELS = "To see which labels are in doubt, sort the run's predictions.csv by suspicion"
RESTORE = "If photos are missing by mistake, bring them back and run again"


def skip(days: Iterable[str], scope: Scope) -> tuple[str, ...]:
    """Nothing for a source without days."""
    if not (named := set(days) - {""}):
        return ()
    setting = f"source.skip_days=[{', '.join(sorted({*scope.skipped_days, *named}))}]"
    return (f"To skip {'that day' if len(named) == 1 else 'those days'}: --set {shlex.quote(setting)}",)


def rename(names: Mapping[str, str | None], scope: Scope, purpose: str) -> str:
    """The whole setting, since a new value replaces the old one. `names` are classes, and its keys are labels."""
    earlier = dict(scope.renames)
    renames = {old: new if new is None else names.get(new, new) for old, new in earlier.items()}
    renames |= {old: new for old, new in names.items() if old not in earlier}
    return f"{purpose}: --set {shlex.quote(f'labels.rename={json.dumps(renames, ensure_ascii=False)}')}"
