"""Applies `labels.rename`: to the photos that are listed, and to the classes of a model from before it was set."""

from collections.abc import Iterable, Mapping

from ..runtime.errors import InputError
from ..runtime.progress import some
from .entry import Entry
from .labels import label_key

Renames = Mapping[str, str | None]


class Renaming:
    def __init__(self, renames: Renames, case_sensitive: bool) -> None:
        self._renames, self._case_sensitive = renames, case_sensitive
        self._by_key: dict[str, str | None] = {}
        for old, new in renames.items():
            if self._by_key.setdefault(self._key(old), new) != new:
                raise InputError(f"labels.rename has two spellings of {old!r}, and gives them different names.")

    def of(self, label: str) -> str:
        """Empty for a label that is retired. A new name is not renamed in turn, so two labels can trade places."""
        return self._by_key.get(self._key(label), label) or ""

    def apply(self, entries: list[Entry]) -> tuple[list[Entry], list[str]]:
        """The entries, and a notice of any old label that none of them has."""
        if not self._renames:
            return entries, []
        names = {label: self.of(label) for label in {entry.label for entry in entries} if label}
        renamed = []
        for entry in entries:
            if new := names.get(entry.label):
                entry = entry._replace(label=new)
            elif entry.label:
                entry = entry._replace(status="retired", reason="labels.rename retires its class")
            renamed.append(entry)
        found = set(map(self._key, names))
        unused = [repr(old) for old in self._renames if self._key(old) not in found]
        return renamed, [f"labels.rename names labels that no photo has: {some(unused)}."] if unused else []

    def since(self, earlier: Renames, classes: Iterable[str]) -> dict[str, str]:
        """Today's name for each class of a model that was made under the `earlier` renames."""
        before, names = Renaming(earlier, self._case_sensitive), {}
        for name in classes:
            labels = [label for label in (name, *earlier) if self._key(before.of(label)) == self._key(name)]
            now = [self.of(label) for label in labels]
            # A class that now falls into several keeps its name.
            is_renamed = now != [before.of(label) for label in labels] and len(set(map(self._key, now))) == 1
            names[name] = now[0] if is_renamed else name
        return names

    def _key(self, label: str) -> str:
        return label_key(label, self._case_sensitive)


def classes_by_id(classes: list[str], names: Mapping[str, str]) -> list[str]:
    """A model's classes under today's `names`. One that is retired, or merged into another, only holds its place."""
    owners = {name: name for name in classes if names[name] == name}
    for name in classes:
        owners.setdefault(names[name], name)
    by_id = []
    for name in classes:
        is_owner = names[name] and owners[names[name]] == name
        by_id.append(names[name] if is_owner else f"{name} (retired)" if name in owners else name)
    return by_id
