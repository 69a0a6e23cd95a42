"""Short, stable names for inputs and settings."""

import hashlib
import json
import re
from collections.abc import Sequence
from typing import Any

from . import storage
from .code_versions import code_tag

DIGEST = "[0-9a-f]{20}"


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
