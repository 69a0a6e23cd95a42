"""Short, stable names for stored results: digests of their inputs, and of the versions of the code behind them.

Raise a version whenever a change makes that code give another result for the same input. Every key that depends on
the kind then changes, so old and new results never mix.
"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from . import storage

DIGEST = "[0-9a-f]{20}"
CODE_VERSIONS = {
    "unpack": 1,  # sources/archives.py, sources/foreign_records.py
    "decode": 1,  # photos/decode.py, convert/inspect.py: the records, and the rejections
    "index": 1,  # convert: each photo's status
    "near_duplicates": 1,
    "split": 2,
    "analysis": 1,  # transform: the counts and statistics
    "graph": 3,  # photos/graph.py: the served model's preprocessing
    "embed": 1,  # photos/pixels.py and models/: a record's features
    "train": 2,  # train/, data/related.py
    "evaluate": 2,  # evaluate/, data/related.py
    "export": 3,  # export/, photos/admission.py
    "gate": 3,  # publish/: only the names of runs, so that a repeat is judged afresh
}


def code_tag(*kinds: str, versions: Mapping[str, int] = CODE_VERSIONS) -> str:
    """A suffix for keys and folder names. Version 1 adds nothing, since the first keys had no version."""
    return "".join(f"-{kind}{versions[kind]}" for kind in kinds if versions.get(kind, 1) > 1)


def digest(*parts: Any) -> str:
    """Digest of anything made of JSON values and settings objects."""
    text = json.dumps(parts, sort_keys=True, default=lambda settings: settings.model_dump(mode="json"))
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def result_key(kinds: Sequence[str], *inputs: Any) -> str:
    """The key of a stored result: a digest of its inputs, and of the versions of these kinds of code."""
    tag = code_tag(*kinds)
    return digest(tag, *inputs) if tag else digest(*inputs)


def digests_in(folder: str) -> list[str]:
    """The names in a folder that Photomill made, whatever else a user has put there."""
    return [name for name in storage.children(folder) if re.fullmatch(DIGEST, name)]
