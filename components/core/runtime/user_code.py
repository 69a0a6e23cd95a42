"""Models and callbacks that the config names as `module:name`."""

import hashlib
import pkgutil
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .errors import InputError


def load_named(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"Cannot load {name}: {error}. Install its module or put it on PYTHONPATH.") from None


def source_digest(name: str) -> str:
    """Digest of the module's file, so that editing it starts a new training. The module is not run."""
    try:
        spec = find_spec(name.partition(":")[0])
    except ImportError:
        spec = None
    if spec is None or spec.origin is None:
        raise InputError(f"Cannot find the module of {name}. Install it or put it on PYTHONPATH.")
    return hashlib.sha256(Path(spec.origin).read_bytes()).hexdigest()
