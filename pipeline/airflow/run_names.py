"""Which Photomill runs belong to an Airflow run."""

import re

from ...components.core.store.digests import digest
from ..runs.facts import safe_run_id

TRY_DIGITS = 6


def name_of_try(dag_id: str, run_id: str, try_id: str) -> str:
    """Each try of `convert` begins a run, since a recorded one keeps its photos and settings."""
    return f"{_stem(dag_id, run_id)}-{digest(try_id)[:TRY_DIGITS]}"


def belongs_to(name: str, dag_id: str, run_id: str) -> bool:
    """Releases up to 0.2.0 had one run for all tries."""
    is_of_a_try = re.fullmatch(rf"{re.escape(_stem(dag_id, run_id))}-[0-9a-f]{{{TRY_DIGITS}}}", name)
    return bool(is_of_a_try) or name == safe_run_id(f"{dag_id}-{run_id}")


def _stem(dag_id: str, run_id: str) -> str:
    """Short enough to stay a safe name with the try's digits after it."""
    name = safe_run_id(f"{dag_id}-{run_id}")
    return name if len(name) <= 110 else f"{name[:100]}-{digest(name)[:6]}"
