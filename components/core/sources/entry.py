"""One photo as a source lists it, before any of its bytes are read."""

import hashlib
import re
from typing import NamedTuple

from ..store.many_reads import Span

_PHOTO_SUFFIX = re.compile(r"\.(jpe?g|jpe|jfif|mpo|png|webp|gif|bmp|tiff?|hei[cf]|avif|dng|cr[23]|nef|arw)$", re.I)
_TFRECORD_NAME = re.compile(r"(\.(tfrec(ords?)?|record)(-\d+-of-\d+)?|-\d+-of-\d+)(\.gz)?$", re.I)
_CLUTTER_FOLDER = re.compile(r"\..*|__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN|System Volume Information", re.I)
_CLUTTER_FILE = re.compile(
    r"\..*|(eh)?thumbs\.db|desktop\.ini|icon\r|(licen[cs]e|readme|copying|notice)[\w-]*(\.(txt|md|rst|html|pdf))?", re.I
)
_SPLIT_NAME = re.compile(
    r"(?:seg_)?(?:(?P<train>train(?:ing)?)|(?P<eval>val(?:id(?:ation|ate)?)?|eval(?:uation)?|dev)|(?P<test>test(?:ing)?))"
    r"(?:[ _-]?(?:set|data|images))?",
    re.I,
)


class Entry(NamedTuple):
    source: str
    """The photo's name for people: a path, a URL, or `archive!member`."""
    label: str = ""
    split: str = ""
    """The split that the user gave it, if any."""
    group: str = ""
    day: str = ""
    size: int = 0
    stamp: str = ""
    pack: str = ""
    """For a member of an archive, the file that it was unpacked into, at `offset`."""
    offset: int = 0
    status: str = ""
    """Set when the listing already shows that the photo cannot be used."""
    reason: str = ""

    @property
    def key(self) -> str:
        """Changes whenever the file's content may have."""
        return hashlib.sha256(f"{self.source}\0{self.pack}\0{self.size}\0{self.stamp}".encode()).hexdigest()[:32]

    @property
    def span(self) -> Span:
        return Span(self.pack, self.offset, self.size) if self.pack else Span(self.source)


def looks_like_photo(name: str) -> bool:
    return bool(_PHOTO_SUFFIX.search(name))


def claims_to_be_photo(path: str) -> bool:
    """Whether it is a fault if this file is no photo. Notes and annotations beside the photos are not."""
    name = path.rpartition("/")[2]
    return looks_like_photo(name) or "." not in name


def is_clutter_folder(name: str) -> bool:
    return bool(_CLUTTER_FOLDER.fullmatch(name))


def is_clutter(path: str) -> bool:
    """Whether a path, relative to the source, was left by a tool and not by the user."""
    *folders, name = path.split("/")
    return bool(_CLUTTER_FILE.fullmatch(name)) or any(map(is_clutter_folder, folders))


def split_named(word: str) -> str:
    """`train`, `eval` or `test` for any of their usual spellings, otherwise nothing."""
    match = _SPLIT_NAME.fullmatch(word.strip())
    return (match and match.lastgroup) or ""


def looks_like_tfrecord(name: str) -> bool:
    return bool(_TFRECORD_NAME.search(name))


def split_of_file(path: str) -> str:
    """The split in a name such as `flowers-train-00000-of-00016.gz`."""
    return next(filter(None, map(split_named, reversed(re.split(r"[\W_]+", path)))), "")
