"""Unpacks a file that holds many photos, once, so that any worker can read any photo in it.

Members go into a few large packs and not into files of their own: that is far quicker on an object store, and
a member's name never becomes a path.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from .. import formats, storage
from ..digests import digest
from ..locks import lock
from ..progress import log
from .entry import Entry

PACK_BYTES = 64 * 2**20


class Member(NamedTuple):
    path: str
    data: bytes
    label: str = ""
    problem: str = ""


class _Packed(NamedTuple):
    path: str
    label: str
    problem: str
    pack: str
    offset: int
    size: int


def unpacked(
    file: storage.File, members: Callable[[], Iterable[Member]], packs_dir: str, options: object = None
) -> list[tuple[str, Entry]]:
    """Each member's path inside `file`, with its entry."""
    key = digest(file, options)
    folder = f"{packs_dir}/{key}"
    index = f"{folder}/members.parquet"
    if not storage.exists(index):
        with lock(f"{packs_dir}/locks/{key}"):
            if not storage.exists(index):
                log.info(f"  unpacking {file.location}")
                formats.write_table(index, _Packed, _pack(members(), folder))
    return [
        (
            row.path,
            Entry(
                source=f"{file.location}!{row.path}",
                label=row.label,
                size=row.size,
                pack=f"{folder}/{row.pack}",
                offset=row.offset,
                status="rejected" if row.problem else "",
                reason=row.problem,
            ),
        )
        for row in formats.read_table(index, _Packed)
    ]


def _pack(members: Iterable[Member], folder: str) -> list[_Packed]:
    rows, pack, number = [], bytearray(), 0
    for member in members:
        if len(pack) > PACK_BYTES:
            storage.write(f"{folder}/{number}.pack", bytes(pack))
            pack, number = bytearray(), number + 1
        rows.append(_Packed(member.path, member.label, member.problem, f"{number}.pack", len(pack), len(member.data)))
        pack += member.data
    storage.write(f"{folder}/{number}.pack", bytes(pack))
    return rows
