"""Gives each class one spelling."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

from ..runtime.progress import some
from .entry import Entry


def unify_labels(entries: list[Entry], known: Sequence[str], case_sensitive: bool) -> tuple[list[Entry], list[str]]:
    """Merge labels that differ only in case, spacing or Unicode form, and say which.

    The spelling that the served model uses wins, then the commonest one on the class's first day.
    """
    uses = Counter((entry.day, entry.label) for entry in entries if entry.label)
    variants: dict[str, dict[str, None]] = defaultdict(dict)
    for _, label in sorted(uses, key=lambda use: (use[0], -uses[use], use[1])):
        variants[label_key(label, case_sensitive)][label] = None
    served = {label_key(label, case_sensitive): label for label in known}

    spelling, merges = {"": ""}, []
    for key, labels in variants.items():
        chosen = served.get(key, _tidy(next(iter(labels))))
        spelling |= dict.fromkeys(labels, chosen)
        if len(labels) > 1:
            merges.append(f"{' and '.join(map(repr, labels))} as {chosen!r}")
    notices = [f"Read as one class: {some(merges)}. source.case_sensitive_labels=true keeps letter cases apart."]
    unified = [
        entry if spelling[entry.label] == entry.label else entry._replace(label=spelling[entry.label])
        for entry in entries
    ]
    return unified, notices if merges else []


def _tidy(label: str) -> str:
    words = unicodedata.normalize("NFC", label).split()
    return " ".join(words).replace("\0", "").strip("\u200b\ufeff ") or repr(label)


def label_key(label: str, case_sensitive: bool) -> str:
    text = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", _tidy(label))))
    return text if case_sensitive else text.casefold()
