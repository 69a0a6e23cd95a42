"""What has become of a model since its run."""

from collections.abc import Sequence
from typing import NamedTuple

from .versions import Version

STATES = {"published": "served", "forced": "promoted", "rollback": "restored"}


class Event(NamedTuple):
    """Something that a person did. Its text stays true whatever happens later."""

    state: str
    text: str
    at: str
    by: str
    reason: str


class Fate(NamedTuple):
    state: str
    """served, promoted or restored while it is served, and then rolled back or replaced. Empty if it never was."""
    events: list[Event]


def fate_of(model: str, since: str, history: Sequence[Version]) -> Fate:
    """`history` has every version, oldest first. Events before `since` are left out."""
    state, events = "", []
    for version in history:
        if version.model == model:
            state = STATES[version.action]
            text = f"{state.capitalize()} as version {version.number}"
        elif version.replaces == model:
            state = "rolled back" if version.action == "rollback" else "replaced"
            text = f"Rolled back: version {version.number} took its place"
        else:
            continue
        if state not in ("served", "replaced") and version.at > since:
            events.append(Event(state, text, version.at, version.by, version.reason))
    return Fate(state, events)
