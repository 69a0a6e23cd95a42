"""Keeps the caches that all runs share sound: records, embeddings and unpacked archives.

A file that is damaged is deleted, and each cache makes again whatever it lacks.
"""

import re
import uuid
from typing import NamedTuple

from ...components.core.data.records import STORE_NAME
from ...components.core.runtime.errors import DamagedFile
from ...components.core.runtime.parallel import map_ahead
from ...components.core.runtime.progress import count
from ...components.core.store import formats, inventory, storage
from ...components.core.store.keys import DIGEST
from ...components.core.store.locks import confirm_locks, lock
from .outputs import MANIFEST

SHARED, MOST_NAMED = ("records", "embeddings", "unpacked"), 5
# Only names that Photomill makes, whatever else a user has put in the work directory.
_SHARED_FILE = re.compile(
    rf"records/{STORE_NAME}/(shards|shards/subsets|photos|files|compared[\w-]*)/{DIGEST}\.(tfrecord|parquet)"
    rf"|embeddings/{DIGEST}/{DIGEST}(\.rough)?\.npz"
    rf"|unpacked/{DIGEST}/(\d+\.pack|members\.parquet)"
)
_PENDING_FILE = re.compile(rf"records/{STORE_NAME}/pending/.+")
_STEP_OUTPUT = re.compile(rf"steps/\w+/{DIGEST}(?=/)")


class State(NamedTuple):
    generation: str
    """Changes whenever a file is lost. An output that points into the caches need only be checked again then."""
    notices: list[str]


def discard(workdir: str, location: str) -> bool:
    """Have a file that turned out to be damaged made again. False if it is not part of any cache."""
    path = location.removeprefix(f"{workdir}/")
    if output := _STEP_OUTPUT.match(path):
        storage.remove(f"{workdir}/{output[0]}/{MANIFEST}")
    elif _SHARED_FILE.fullmatch(path) or _PENDING_FILE.fullmatch(path):
        storage.remove(location)
        # The inventory may never have had the file, so the loss has to be marked here.
        with lock(f"{workdir}/locks/inventory"):
            items = _read(workdir)[1]
            _write(workdir, uuid.uuid4().hex, {other: item for other, item in items.items() if other != path})
    else:
        return False
    return True


def damage_notice(damage: DamagedFile) -> str:
    return f"{damage.location} is damaged ({damage.cause}). What it held is made again."


def check(workdir: str, trusts_new: bool = False) -> State:
    """Verify whatever has changed since it was noted. `trusts_new` is for files that were written moments ago."""
    (generation, noted), found = _read(workdir), _files(workdir)
    is_unchanged = all(inventory.is_untouched(file, noted.get(path)) for path, file in found.items())
    if generation and is_unchanged and len(found) == len(noted):
        return State(generation, [])
    with lock(f"{workdir}/locks/inventory"):
        (generation, noted), found = _read(workdir), _files(workdir)

        def examine(path: str) -> inventory.Item | DamagedFile:
            try:
                if trusts_new and path not in noted:
                    return inventory.noted(found[path])
                return inventory.verified(found[path], noted.get(path))
            except FileNotFoundError:
                return DamagedFile(found[path].location, "it is missing")
            except DamagedFile as damage:
                return damage

        items = {path: noted[path] for path, file in found.items() if inventory.is_untouched(file, noted.get(path))}
        changed = [path for path in found if path not in items]
        # NumPy's files are parsed on this thread only.
        examined = {path: examine(path) for path in changed if path.endswith(".npz")}
        others = [path for path in changed if path not in examined]
        examined |= zip(others, map_ahead(examine, others, 8), strict=True)
        items |= {path: item for path, item in examined.items() if isinstance(item, inventory.Item)}
        damaged = [item for item in examined.values() if isinstance(item, DamagedFile)]
        lost = damaged + [DamagedFile(f"{workdir}/{path}", "it is missing") for path in noted if path not in found]
        confirm_locks()
        for damage in damaged:
            storage.remove(damage.location)
        if lost or not generation:
            generation = uuid.uuid4().hex
        _write(workdir, generation, items)
    notices = [damage_notice(damage) for damage in lost[:MOST_NAMED]]
    if len(lost) > MOST_NAMED:
        notices.append(f"The same goes for {count(len(lost) - MOST_NAMED, 'more file')} of the work directory.")
    return State(generation, notices)


def _files(workdir: str) -> dict[str, storage.File]:
    found = {cache: inventory.files_in(f"{workdir}/{cache}") for cache in SHARED}
    files = {f"{cache}/{path}": file for cache in SHARED for path, file in found[cache].items()}
    return {path: file for path, file in files.items() if _SHARED_FILE.fullmatch(path)}


def _read(workdir: str) -> tuple[str, inventory.Inventory]:
    try:
        fields = formats.read_document(f"{workdir}/inventory.json")
    except (FileNotFoundError, DamagedFile):
        return "", {}
    return fields["generation"], inventory.parsed(fields["files"])


def _write(workdir: str, generation: str, items: inventory.Inventory) -> None:
    formats.write_document(f"{workdir}/inventory.json", {"generation": generation, "files": items}, sealed=True)
