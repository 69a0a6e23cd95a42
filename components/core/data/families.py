"""Photos that belong together by the user's word or by their names. Imports nothing heavy."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from .photo_index import Photo

# What tools add to the name of a photo when they make more of it.
_MARK = re.compile(
    r"(_(jpe?g|png|bmp|webp|tiff?)\.rf\.[0-9a-f]+"  # Roboflow
    r"|\.\w+_[0-9a-f]{8}-[0-9a-f-]{27}"  # Augmentor
    r"|[ _.-]+(aug(mented)?|[hv]?flip(ped)?|mirror(ed)?|rot(ated)?|burst|copy)[ _-]?\d*)+$",
    re.IGNORECASE,
)
# A larger family comes from a word that only looks like a mark, as in `leaf_rot_17.jpg`.
MOST_NAMESAKES = 16


class Families(NamedTuple):
    """Each family is two or more ids, sorted, so that moving the files changes nothing here."""

    given: list[list[str]]
    named: list[list[str]]


def families(photos: Iterable[Photo]) -> Families:
    given, named = defaultdict(list), defaultdict(list)
    for photo in photos:
        if photo.status == "accepted":
            folder, _, name = photo.source.rpartition("/")
            named[folder, photo.label, _MARK.sub("", name.rpartition(".")[0] or name)].append(photo.id)
            if photo.group:
                given[photo.group].append(photo.id)
    return Families(
        given=sorted(sorted(ids) for ids in given.values() if len(ids) > 1),
        named=sorted(sorted(ids) for ids in named.values() if 1 < len(ids) <= MOST_NAMESAKES),
    )
