"""A step's output folder: marking it finished, and telling later whether it is still whole."""

from typing import Any

from ...components.core.runtime.errors import DamagedFile
from ...components.core.runtime.parallel import map_ahead
from ...components.core.serving.saved_model import opened_files
from ...components.core.store import formats, inventory, storage
from ...components.core.store.digests import digest
from ...components.core.store.locks import confirm_locks

MANIFEST = "manifest.json"
# The files that each step makes, other than a SavedModel's, which loading it checks.
MADE = {
    "convert": ("index.parquet", "index.csv"),
    "split": ("index.parquet", "index.csv", "train.parquet", "eval.parquet", "test.parquet"),
    "transform": ("transform_fn/saved_model.pb",),
    "train": ("model.json", "head.npz", "seen.npz"),
    "evaluate": ("predictions.npz",),
    "export": (
        "saved_model/saved_model.pb",
        *(f"saved_model/assets.extra/photomill/{name}" for name in ("model.json", "head.npz", "seen.npz")),
    ),
}
# The files that hold a run's photos, splits and model. Making these again can give something else.
DEFINING = {
    "convert": ("index.csv",),
    "split": ("index.csv",),
    "train": ("model.json", "head.npz", "seen.npz", "backbone.safetensors"),
}
# No later step reads these, or they check themselves.
INCIDENTAL = (MANIFEST, "report.json", "checkpoints/", "launches/", "tensorboard/", "against/")


def finish(output: str, step: str, report: dict[str, Any], generation: str) -> dict[str, Any]:
    """Write the manifest, and return it."""
    found = _files(output)
    files = dict(zip(found, map_ahead(inventory.noted, found.values(), 8), strict=True))
    manifest = {"step": step, "inputs": storage.name(output), "report": report, "files": files}
    if step in DEFINING:
        manifest["content"] = digest([files[name].checksum for name in DEFINING[step] if name in files])
    confirm_locks()
    write_manifest(output, manifest | {"generation": generation})
    return formats.read_document(f"{output}/{MANIFEST}")


def write_manifest(output: str, manifest: dict[str, Any]) -> None:
    formats.write_document(f"{output}/{MANIFEST}", manifest, sealed=True)


def checked_manifest(output: str, step: str) -> dict[str, Any] | None:
    """None if the step has not finished. Raises `DamagedFile` if its files are no longer what it wrote."""
    try:
        manifest = formats.read_document(f"{output}/{MANIFEST}")
    except FileNotFoundError:
        return None
    # The manifests of releases up to 0.2.0 list no files, so theirs are opened, once.
    noted, found = inventory.parsed(manifest.get("files", {})), _files(output)
    if missing := next((path for path in noted or MADE[step] if path not in found), None):
        raise DamagedFile(f"{output}/{missing}", "it is missing")
    files = {path: inventory.verified(found[path], item) for path, item in noted.items()} or opened_files(found)
    manifest["files"] = files
    if files != noted:
        write_manifest(output, manifest)
    return manifest


def whole_manifest(output: str, step: str) -> dict[str, Any] | None:
    """For the output of another run, which is simply not used if it is damaged."""
    try:
        return checked_manifest(output, step)
    except DamagedFile:
        return None


def _files(output: str) -> dict[str, storage.File]:
    return inventory.files_in(output, lambda path: not path.startswith(INCIDENTAL) and not path.endswith(".partial"))
