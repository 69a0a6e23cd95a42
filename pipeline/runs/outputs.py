"""A step's output folder: marking it finished, telling later whether it is still whole, and finding unused ones."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...components.core.data.reports import Report
from ...components.core.models.encoder import TRAINED_FILES
from ...components.core.runtime.errors import DamagedFile
from ...components.core.runtime.parallel import map_ahead
from ...components.core.serving.saved_model import GRAPH, TRAINED_FOLDER, opened_files
from ...components.core.store import formats, inventory, storage
from ...components.core.store.keys import digest, digests_in
from ...components.core.store.locks import confirm_locks
from ..step_names import STEP_NAMES

MANIFEST = "manifest.json"
# Files that no later step reads, or that check themselves.
INCIDENTAL = (MANIFEST, "report.json", "checkpoints/", "launches/", "tensorboard/", "against/")
# The manifests of releases up to 0.2.0 list no files. These are what each step made then.
UNLISTED = {
    "convert": ("index.parquet", "index.csv"),
    "split": ("index.parquet", "index.csv", "train.parquet", "eval.parquet", "test.parquet"),
    "transform": (f"transform_fn/{GRAPH}",),
    "train": TRAINED_FILES,
    "evaluate": ("predictions.npz",),
    "export": (f"saved_model/{GRAPH}", *(f"saved_model/{TRAINED_FOLDER}/{name}" for name in TRAINED_FILES)),
}


class Manifest[AnyReport: Report](NamedTuple):
    report: AnyReport
    files: inventory.Inventory
    content: str = ""
    """Digest of the step's defining files."""
    generation: str = ""
    """The shared caches' generation when the output was last checked against them."""

    def write(self, output: str) -> None:
        fields = self._asdict() | {"step": self.report.step, "report": self.report.model_dump()}
        formats.write_document(f"{output}/{MANIFEST}", fields, sealed=True)


def finish[AnyReport: Report](
    output: str, report: AnyReport, defining: Sequence[str], generation: str
) -> Manifest[AnyReport]:
    found = _files(output)
    files = dict(zip(found, map_ahead(inventory.noted, found.values(), 8), strict=True))
    content = digest([files[name].checksum for name in defining if name in files]) if defining else ""
    manifest = Manifest(report, files, content, generation)
    confirm_locks()
    manifest.write(output)
    return manifest


def read_manifest[AnyReport: Report](output: str, kind: type[AnyReport]) -> Manifest[AnyReport]:
    fields = formats.read_document(f"{output}/{MANIFEST}")
    with formats.parsing(f"{output}/{MANIFEST}", "a manifest"):
        report, files = kind.model_validate(fields["report"]), inventory.parsed(fields.get("files", {}))
    return Manifest(report, files, fields.get("content", ""), fields.get("generation", ""))


def checked_manifest[AnyReport: Report](output: str, kind: type[AnyReport]) -> Manifest[AnyReport] | None:
    """None if the step has not finished. Raises `DamagedFile` if its files are no longer what it wrote."""
    try:
        manifest = read_manifest(output, kind)
    except FileNotFoundError:
        return None
    noted, found = manifest.files, _files(output)
    if missing := next((path for path in noted or UNLISTED.get(kind.step, ()) if path not in found), None):
        raise DamagedFile(f"{output}/{missing}", "it is missing")
    files = {path: inventory.verified(found[path], item) for path, item in noted.items()} or opened_files(found)
    if files != noted:
        manifest = manifest._replace(files=files)
        manifest.write(output)
    return manifest


def whole_manifest[AnyReport: Report](output: str, kind: type[AnyReport]) -> Manifest[AnyReport] | None:
    """None for a damaged output too, since another run's is then simply not used."""
    try:
        return checked_manifest(output, kind)
    except DamagedFile:
        return None


def unused_outputs(workdir: str, used: set[str]) -> Iterator[str]:
    """Each one's manifest, and then its folder."""
    for folder in (f"{workdir}/steps/{step}" for step in STEP_NAMES):
        for output in {f"{folder}/{key}" for key in digests_in(folder)} - used:
            yield from (f"{output}/{MANIFEST}", output)


def _files(output: str) -> dict[str, storage.File]:
    return inventory.files_in(output, lambda path: not path.startswith(INCIDENTAL) and not path.endswith(".partial"))
