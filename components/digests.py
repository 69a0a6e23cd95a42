"""Short, stable names for inputs and settings."""

import hashlib
import json
from typing import Any


def digest(*parts: Any) -> str:
    """Digest of anything made of JSON values and settings objects."""
    text = json.dumps(parts, sort_keys=True, default=lambda settings: settings.model_dump(mode="json"))
    return hashlib.sha256(text.encode()).hexdigest()[:20]
