"""Reads labels and splits from the folders that photos lie in."""

import re
from collections.abc import Sequence
from itertools import takewhile

from ..runtime.errors import InputError
from ..runtime.progress import some
from ..settings import SourceSettings
from .entry import Entry, looks_like_photo, split_named

Folders = tuple[str, ...]


def label_by_folder(files: Sequence[tuple[str, Entry]], source: str, settings: SourceSettings) -> list[Entry]:
    """Label entries, given with their paths inside the source. All days are given together and share one layout."""
    folders = [tuple(path.split("/")[:-1]) for path, _ in files]
    # Only photos shape the layout: a folder of annotations beside `train` and `test` is not a class.
    layout = {folder for folder, (path, _) in zip(folders, files, strict=True) if looks_like_photo(path)} or {*folders}
    meanings = _meanings(layout, {*folders}, source, settings)
    entries = []
    for folder, (path, entry) in zip(folders, files, strict=True):
        label, split = meanings[folder]
        if label:
            entries.append(entry._replace(label=label, split=split))
        elif looks_like_photo(path):
            entries.append(entry._replace(status="unlabelled", reason="it is not inside a class folder"))
    return entries


def _meanings(
    layout: set[Folders], folders: set[Folders], source: str, settings: SourceSettings
) -> dict[Folders, tuple[str, str]]:
    """The label and the split that each folder stands for."""
    wrapper = _wrapper(layout)
    inner = {folder[len(wrapper) :] for folder in layout if folder[: len(wrapper)] == wrapper} - {()}
    split_level = _split_level(inner, source)
    if split_level is None and inner and all(_is_date(folder[0]) and len(folder) > 1 for folder in inner):
        raise InputError(f"The folders in {source} are dates, not classes. Add /{{date}} to the source.")

    def without_split(folder: Folders) -> tuple[Folders, str]:
        if split_level is None or len(folder) <= split_level or not split_named(folder[split_level]):
            return folder, ""
        return folder[:split_level] + folder[split_level + 1 :], split_named(folder[split_level])

    # Each split may wrap its classes once more, as in `train/train/roses` or `train/images/roses`.
    inside = {split: set() for split in ("", "train", "eval", "test")}
    for rest, split in map(without_split, inner):
        inside[split].add(rest)
    classes = {rest[len(_wrapper(inside["train"])) :][:1] for rest in inside["train"]}
    skip = {
        split: _wrapper(rests, None if split == "train" else classes) if split and split_level == 0 else ()
        for split, rests in inside.items()
    }

    meanings = {}
    for folder in folders:
        rest, split = without_split(folder[len(wrapper) :] if folder[: len(wrapper)] == wrapper else ())
        rest = rest[len(skip[split]) :]
        meanings[folder] = (rest[0 if settings.label_folder == "top" else -1] if rest else "", split)
    return meanings


def _wrapper(folders: set[Folders], classes: set[Folders] | None = None) -> Folders:
    """The folders that all photos lie below, such as an archive's top folder. The class level is never one."""
    nested = [folder for folder in folders if folder]
    common = tuple(level[0] for level in takewhile(lambda level: len(set(level)) == 1, zip(*nested, strict=False)))
    if classes and common[:1] in classes:
        return ()
    return common[:-1] if all(folder == common for folder in nested) else common


def _split_level(folders: set[Folders], source: str) -> int | None:
    """0 for `train/roses`, 1 for `roses/train`, or None. A class that is called `train` is not a split."""
    top = {folder[0] for folder in folders if len(folder) > 1}
    if len({split_named(name) for name in top} - {""}) > 1:
        if others := sorted(name for name in top if not split_named(name)):
            raise InputError(f"{source} has split folders, and also {some(others)}. Move that in or out of a split.")
        return 0
    if "train" in map(split_named, top) and all(split_named(folder[0]) for folder in folders):
        return 0
    if folders and all(len(folder) > 1 and split_named(folder[1]) for folder in folders):
        return 1
    return None


def _is_date(name: str) -> bool:
    return bool(re.fullmatch(r"(19|20)\d\d[-_.]?\d\d[-_.]?\d\d", name))
