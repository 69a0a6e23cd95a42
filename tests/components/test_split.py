import hashlib
import shutil
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from photomill.components.core.data.dataset import SPLITS, Buckets
from photomill.components.core.runtime.errors import InputError
from photomill.components.core.store import locations
from photomill.components.split import near_duplicates
from photomill.pipeline.demo import write_demo_photos
from tests import chain
from tests.components.work import Work
from tests.pictures import encode, scene, scene_image, write_classes

IDS = st.binary(max_size=8).map(lambda data: hashlib.sha256(data).hexdigest())


def by_content(work):
    return {photo.original(): photo.split for photo in work.index() if photo.status == "accepted"}


def test_the_default_is_80_10_10_and_never_changes():
    ids = [hashlib.sha256(str(number).encode()).hexdigest() for number in range(20_000)]
    shares = Counter(map(Buckets(10, 10, ()).split, ids))
    assert [round(shares[name] / len(ids), 2) for name in SPLITS] == [0.8, 0.1, 0.1]
    assert [Buckets(10, 10, ()).split(f"{bucket:016x}") for bucket in (109, 110, 119, 120)] == [
        "test",
        "eval",
        "eval",
        "train",
    ]


@given(IDS, IDS, st.text(min_size=1), st.integers(1, 40), st.integers(1, 40), st.integers(1, 40))
def test_a_group_shares_a_split_and_resizing_eval_leaves_test_alone(
    first, second, group, eval_size, other_size, test_size
):
    buckets = Buckets(eval_size, test_size, ())
    assert buckets.split(first, group) == buckets.split(second, group)
    assert (buckets.split(first) == "test") == (Buckets(other_size, test_size, ()).split(first) == "test")


@given(IDS, st.sets(st.sampled_from(SPLITS), min_size=1).map(lambda given: tuple(sorted(given))), st.data())
def test_a_held_out_photo_never_moves_into_train(identity, supplied, data):
    asked = data.draw(st.sampled_from(supplied))
    placed = Buckets(10, 10, supplied).split(identity, given=asked)
    assert placed == asked or (placed != "train" and placed not in supplied)


def test_splits_survive_changes_and_the_shards_follow(work, tmp_path):
    source = write_classes(tmp_path / "in")
    work.split(source)
    before = by_content(work)
    for number, file in enumerate(sorted(source.glob("red/*"))[:20]):
        file.rename(source / ("blue" if number % 2 else "red") / f"renamed{number}.jpg")
    for file in sorted(source.glob("green/*"))[:10]:
        file.unlink()
    write_classes(source, 10, seed=1)
    for place, settings in ((work, {}), (Work(tmp_path / "fresh"), {}), (work, {"eval": 30})):
        sizes = place.split(source, **settings).splits
        assert settings or all(before.get(data, name) == name for data, name in by_content(place).items())
        for name in SPLITS:
            rows = [(photo.label, photo.original()) for photo in place.index() if photo.split == name]
            assert sorted(record[1:] for record in chain.records_in(place.dataset.shards(name))) == sorted(rows)
            assert len(rows) == sizes[name]


def test_a_group_stays_together(photos, work):
    work.split(photos, group_pattern=r"-(\d+)\.jpg")
    assert len({(locations.name(photo.source), photo.split) for photo in work.index()}) == 60
    assert {photo.split for photo in work.index()} == set(SPLITS)


def test_supplied_splits_are_respected_and_checked_for_copies(work, tmp_path, monkeypatch):
    for seed, name in enumerate(["train", "val", "test"]):
        write_classes(tmp_path / "in" / name, 5, seed=seed)
    original, folder = scene_image(7, (400, 300)), tmp_path / "in"
    (folder / "train/red/original.jpg").write_bytes(encode(original))
    (folder / "test/red/smaller.jpg").write_bytes(encode(original.resize((133, 100)), quality=60))
    (folder / "val/red/other-format.png").write_bytes(encode(original, "PNG"))
    shutil.copy(folder / "train/red/original.jpg", folder / "test/red/same.jpg")
    ImageDraw.Draw(original).rectangle((200, 150, 210, 160), "black")
    (folder / "test/blue/with-a-defect.jpg").write_bytes(encode(original))

    result = work.split(folder)
    rows = {locations.name(photo.source): (photo.split, photo.status) for photo in work.index()}
    assert rows["original.jpg"] == ("train", "accepted")
    assert rows["smaller.jpg"] == ("test", "near_duplicate")
    assert rows["other-format.png"] == ("eval", "near_duplicate")
    assert rows["same.jpg"] == ("", "duplicate")
    assert rows["with-a-defect.jpg"] == ("test", "accepted")
    assert result.splits == {"train": 16, "eval": 15, "test": 16}

    # A later run finds the same copies without comparing the photos again.
    monkeypatch.delattr(near_duplicates, "_open")
    (folder / "test/red/same.jpg").unlink()
    assert work.split(folder).images["near_duplicate"] == 2


def test_look_alike_digits_are_not_taken_for_copies(work, tmp_path):
    report = work.split(write_demo_photos(str(tmp_path / "digits")))
    assert (report.images, report.look_alikes) == ({"accepted": 1797, "rejected": 0}, [])
    assert Image.open(work.index()[0].source).format == "JPEG"


def test_small_classes_get_a_message(work, tmp_path):
    source = write_classes(tmp_path / "in")
    for label, wanted in (("only_train", "train"), ("only_test", "test")):
        (source / label).mkdir()
        photos = (scene(seed) for seed in range(1000))
        (source / label / "1.jpg").write_bytes(
            next(data for data in photos if Buckets(10, 10, ()).split(hashlib.sha256(data).hexdigest()) == wanted)
        )
    result = work.split(source)
    assert "none of their photos fell in train: only_test" in result.notices[0]
    assert result.classes["only_train"] == {"train": 1, "eval": 0, "test": 0}


def test_too_little_data_is_refused(work, tmp_path):
    with pytest.raises(InputError, match="only one class, 'red'"):
        work.split(write_classes(tmp_path / "one", 5, ["red"]))
    with pytest.raises(InputError, match=r"Too few photos: .* would be empty"):
        work.split(write_classes(tmp_path / "few", 1, ["red", "blue"]))
