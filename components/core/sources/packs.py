"""Unpacks a file that holds many photos, once, so that any worker can read any photo in it.

Members go into a few large packs and not into files of their own: that is far quicker on an object store, and
a member's name never becomes a path.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ..runtime.progress import log
from ..store import formats, inventory, locations, storage
from ..store.keys import digests_in, result_key
from ..store.locks import confirm_locks, lock
from .entry import Entry, claims_to_be_photo

PACK_BYTES = 64 * 2**20
INDEX = "members.parquet"


class PackedFile(NamedTuple):
    path: str
    data: bytes
    label: str = ""
    problem: str = ""


class _Stored(NamedTuple):
    path: str
    label: str
    problem: str
    pack: str
    offset: int
    size: int


def unpacked(
    file: storage.File, members: Callable[[], Iterable[PackedFile]], packs_dir: str, options: object = None
) -> list[tuple[str, Entry]]:
    """Each member's path inside `file`, with its entry."""
    # The decoder says which members are photos.
    key = result_key(("unpack", "decode"), file, options)
    folder = f"{packs_dir}/{key}"
    if (rows := _whole_rows(folder)) is None:
        with lock(f"{packs_dir}/locks/{key}"):
            if (rows := _whole_rows(folder)) is None:
                log.info(f"  unpacking {file.location}")
                storage.remove(f"{folder}/{INDEX}")
                rows = _pack(members(), folder)
                confirm_locks()
                formats.write_table(f"{folder}/{INDEX}", _Stored, rows)
    found = []
    for row in rows:
        status = "rejected" if row.problem and claims_to_be_photo(row.path) else "skipped"
        source, pack = f"{file.location}!{row.path}", f"{folder}/{row.pack}"
        entry = Entry(source, row.label, size=row.size, pack=pack, offset=row.offset)
        found.append((row.path, entry._replace(status=status, reason=row.problem) if row.problem else entry))
    return found


def unused_packs(packs_dir: str, packs: set[str]) -> Iterator[str]:
    """The index, and then the folder, of each unpacked file that none of `packs` came from."""
    for key in set(digests_in(packs_dir)) - {locations.name(locations.parent(pack)) for pack in packs}:
        yield from (f"{packs_dir}/{key}/{INDEX}", f"{packs_dir}/{key}")


def _whole_rows(folder: str) -> list[_Stored] | None:
    """None unless the index is there, and all that it points to."""
    sizes = {name: file.size for name, file in inventory.files_in(folder).items()}
    if INDEX not in sizes:
        return None
    rows = formats.read_table(f"{folder}/{INDEX}", _Stored)
    return rows if all(row.offset + row.size <= sizes.get(row.pack, -1) for row in rows) else None


def _pack(members: Iterable[PackedFile], folder: str) -> list[_Stored]:
    rows, pack, number = [], bytearray(), 0
    for member in members:
        if len(pack) > PACK_BYTES:
            storage.write(f"{folder}/{number}.pack", bytes(pack))
            pack, number = bytearray(), number + 1
        rows.append(_Stored(member.path, member.label, member.problem, f"{number}.pack", len(pack), len(member.data)))
        pack += member.data
    storage.write(f"{folder}/{number}.pack", bytes(pack))
    return rows
