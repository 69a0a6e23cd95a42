"""Puts each photo in train, eval or test."""

from collections import Counter, defaultdict
from collections.abc import Container

from ..core.data.dataset import SPLITS, Buckets, Example
from ..core.data.families import families
from ..core.data.photo_index import Photo, read_index, status_counts, write_index
from ..core.data.records import Record, RecordStore
from ..core.data.reports import SplitReport
from ..core.runtime.errors import InputError
from ..core.runtime.progress import some
from ..core.settings import SplitSettings
from ..core.store import formats
from ..core.store.keys import digest
from .near_duplicates import CopyFinder
from .shards import place

# Copies that do not cross from train into another split are only reported, so a sample of them is enough.
MOST_HARMLESS_COPIES = 200


def split(
    converted: str, store: RecordStore, output: str, settings: SplitSettings, trusted: Container[str] = ()
) -> SplitReport:
    """`trusted` has the ids of the gate's own photos, which join no split."""
    photos, records = read_index(converted), store.records()
    buckets = Buckets.of(settings, (photo.split for photo in photos))
    notices = _straddling_groups(photos)
    # A photo that the user left unassigned follows the rest of its group.
    given = {photo.group: photo.split for photo in photos if photo.group and photo.split}
    for at, photo in enumerate(photos):
        if photo.status == "accepted" and photo.id in trusted:
            photo = photo._replace(status="trusted", reason="it is also in gate.trusted_images")
        asked = photo.split or given.get(photo.group, "")
        name = buckets.split(photo.id, photo.group, asked) if photo.status == "accepted" else ""
        photos[at] = photo._replace(split=name)
    _check_classes(photos)
    look_alikes = _mark_near_duplicates(photos, records, store, settings)
    classes, small = _mark_untrained_classes(photos)

    members: dict[str, list[Photo]] = {name: [] for name in SPLITS}
    for photo in photos:
        if photo.status == "accepted":
            members[photo.split].append(photo)
    write_index(output, photos)
    _check_splits(members, classes, photos, f"{output}/index.csv")
    content = {}
    for name, chosen in members.items():
        examples = place([(records[photo.id], photo.label) for photo in chosen], store)
        formats.write_table(f"{output}/{name}.parquet", Example, examples)
        content[name] = digest([(example.id, example.label) for example in examples])
    images, sizes = status_counts(photos), {name: len(chosen) for name, chosen in members.items()}
    return SplitReport(
        images=images,
        splits=sizes,
        classes=classes,
        content=content,
        look_alikes=look_alikes,
        notices=notices + small,
        families={"fitted": digest(families(members["train"] + members["eval"])), "all": digest(families(photos))},
        is_test_given=bool({"eval", "test"} & set(buckets.given)),
    )


def _check_classes(photos: list[Photo]) -> None:
    labels = sorted({photo.label for photo in photos if photo.status == "accepted"})
    if len(labels) < 2:
        unused = next((photo for photo in photos if photo.status != "accepted"), None)
        found = f"only one class, {labels[0]!r}" if labels else "no labelled photos"
        hint = f" For example, {unused.source} is not used: {unused.reason}." if unused and not labels else ""
        raise InputError(f"The source has {found}. A classifier needs two or more classes, each in a folder.{hint}")


def _straddling_groups(photos: list[Photo]) -> list[str]:
    pairs = {(photo.group, photo.split) for photo in photos if photo.group and photo.split}
    splits = Counter(group for group, _ in pairs)
    if straddling := sorted(group for group, number in splits.items() if number > 1):
        return [f"The splits that you supplied divide these groups, which can inflate the scores: {some(straddling)}."]
    return []


def _mark_near_duplicates(
    photos: list[Photo], records: dict[str, Record], store: RecordStore, settings: SplitSettings
) -> list[tuple[str, str]]:
    accepted = {photo.id: photo for photo in sorted(photos, key=lambda photo: photo.id) if photo.status == "accepted"}
    train = [records[identity] for identity, photo in accepted.items() if photo.split == "train"]
    held_out = [records[identity] for identity, photo in accepted.items() if photo.split != "train"]
    finder = CopyFinder(store)
    leaks = finder.find(held_out, train)
    others = [finder.find(part, part, MOST_HARMLESS_COPIES) for part in (train, held_out)]
    finder.save()
    pairs = [*leaks.items(), *sorted({(max(pair), min(pair)) for found in others for pair in found.items()})]
    if settings.drop_near_duplicates:
        for at, photo in enumerate(photos):
            if photo.status == "accepted" and photo.id in leaks:
                reason = f"it looks the same as the training photo {accepted[leaks[photo.id]].source}"
                photos[at] = photo._replace(status="near_duplicate", reason=reason)
    return pairs[:MOST_HARMLESS_COPIES]


def _mark_untrained_classes(photos: list[Photo]) -> tuple[dict[str, dict[str, int]], list[str]]:
    counts: dict[str, dict[str, int]] = defaultdict(lambda: dict.fromkeys(SPLITS, 0))
    for photo in sorted(photos, key=lambda photo: (photo.day, photo.label)):
        if photo.status == "accepted":
            counts[photo.label][photo.split] += 1
    untrained = [label for label, sizes in counts.items() if not sizes["train"]]
    classes = {label: sizes for label, sizes in counts.items() if sizes["train"]}
    notice = f"Left out, because none of their photos fell in train: {some(untrained)}. Add photos."
    notices = [notice] if untrained else []
    for at, photo in enumerate(photos):
        if photo.status == "accepted" and photo.label not in classes:
            photos[at] = photo._replace(status="untrained_class", reason="its class has no photo in train")
    return classes, notices


def _check_splits(
    members: dict[str, list[Photo]], classes: dict[str, dict[str, int]], photos: list[Photo], index: str
) -> None:
    empty = [name for name, chosen in members.items() if not chosen]
    if not empty and len(classes) > 1:
        return
    sizes = ", ".join(f"{len(chosen)} in {name}" for name, chosen in members.items())
    problem = f"{' and '.join(empty)} would be empty" if empty else "only one class has training photos"
    if any(photo.status == "near_duplicate" and photo.split in empty for photo in photos):
        advice = "The held-out photos are near-duplicates of training photos; see split.drop_near_duplicates"
    elif any(photo.group for photo in photos):
        advice = "Add more groups, or raise split.eval and split.test"
    else:
        advice = "About 30 photos per class is a good start"
    raise InputError(f"Too few photos: {problem} ({sizes}). {advice}. Each photo's split is in {index}")
