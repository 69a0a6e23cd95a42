import os
import shutil
import tarfile
import zipfile
from datetime import date

import numpy as np
import pytest

from photomill.components.core.photos.decode import decode
from photomill.components.core.runtime import frameworks
from photomill.components.core.runtime.errors import InputError
from photomill.components.core.settings import SourceSettings
from photomill.components.core.sources import list_source
from photomill.components.core.store import storage
from tests.pictures import scene, scene_image


@pytest.fixture
def make(tmp_path):
    def make(*paths):
        for path in paths:
            (tmp_path / "in" / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "in" / path).write_bytes(path.encode(errors="replace"))
        return tmp_path / "in"

    return make


@pytest.fixture
def listed(tmp_path):
    def listed(source, day=None, known=(), **settings):
        return list_source(str(source), day, SourceSettings(**settings), str(tmp_path / "packs"), known, ())

    return listed


@pytest.mark.parametrize(
    "layout",
    [
        {"a/1.jpg": "a", "b/2024/may/2.PNG": "b", "b/3": "b"},
        {"wrapper/photos/a/1.jpg": "a", "wrapper/photos/b/2.jpg": "b"},
        {"train/1.jpg": "train", "test/2.jpg": "test", "car/3.jpg": "car"},
        {"Train/a/1.jpg": "a train", "valid/a/2.jpg": "a eval", "test_set/b/3.jpg": "b test"},
        {
            "seg_train/seg_train/a/1.jpg": "a train",
            "seg_train/seg_train/b/2.jpg": "b train",
            "seg_test/seg_test/a/3.jpg": "a test",
        },
        {"train/a/1.jpg": "a train", "train/b/2.jpg": "b train", "val/a/batch/3.jpg": "a eval"},
        {"a/train/1.jpg": "a train", "a/val/2.jpg": "a eval", "b/train/3.jpg": "b train"},
        {"train/a/1.jpg": "a train", "train/b/2.jpg": "b train", "test/3.jpg": "unlabelled"},
        {"a/1.jpg": "a", "b/2.jpg": "b", "loose.jpg": "unlabelled"},
        {"Café, [old] (1)/é *.jpg": "Café, [old] (1)", "花/{date}?.jpg": "花"},
    ],
)
def test_folder_layouts(make, listed, layout):
    root = make(*layout)
    found = {entry.source: f"{entry.label} {entry.split}".strip() or entry.status for entry in listed(root).entries}
    assert found == {f"{root}/{path}": meaning for path, meaning in layout.items()}


def test_the_parent_folder_can_be_the_label(make, listed):
    entries = listed(make("pets/cat/1.jpg", "plants/rose/2.jpg"), label_folder="parent").entries
    assert [entry.label for entry in entries] == ["cat", "rose"]


def test_clutter_is_neither_class_nor_reject(make, listed):
    clutter = [
        ".DS_Store",
        "a/._1.jpg",
        "a/Thumbs.db",
        "__MACOSX/a/1.jpg",
        ".ipynb_checkpoints/1.jpg",
        "LICENSE.txt",
        "a/licence",
    ]
    root = make("a/1.jpg", "b/license_plate.jpg", *clutter)
    assert [entry.source for entry in listed(root).entries] == [f"{root}/a/1.jpg", f"{root}/b/license_plate.jpg"]


def test_links_are_followed_and_loops_end(make, listed, tmp_path):
    root = make("a/1.jpg")
    (root / "b").symlink_to(shutil.copytree(root / "a", tmp_path / "elsewhere"))
    (root / "a" / "loop").symlink_to(root)
    assert [entry.label for entry in listed(root).entries] == ["a", "b"]


def test_a_name_that_is_not_utf8_is_rejected(make, listed):
    entries = listed(make("a/1.jpg", os.fsdecode(b"b/caf\xe9.jpg"))).entries
    assert [entry.reason for entry in entries] == ["", "its name is not UTF-8"]


def test_spellings_of_a_label_become_one_class_and_say_so(make, listed):
    root = make("Rose/1.jpg", "rose /2.jpg", "rose /3.jpg", "Cafe\u0301/4.jpg", "Café/5.jpg")
    listing = listed(root)
    assert {entry.label for entry in listing.entries} == {"rose", "Café"}
    assert "'rose ' and 'Rose' as 'rose'" in listing.notices[0]
    assert {entry.label for entry in listed(root, known=["Rose"]).entries} == {"Rose", "Café"}
    assert {entry.label for entry in listed(root, case_sensitive_labels=True).entries} == {"Rose", "rose", "Café"}


@pytest.mark.parametrize(
    ("template", "spell"),
    [
        ("{date}", "2026-03-0{}"),
        ("{date}", "2026_3_{}"),
        ("dt={date}/photos", "dt=2026030{}/photos"),
        ("{date:%Y/%m/%d}", "2026/03/0{}"),
        ("100% [x]/{date:%d.%m.%Y}", "100% [x]/0{}.03.2026"),
    ],
)
def test_days(make, listed, template, spell):
    source = f"{make(*(f'{spell.format(day)}/class{day}/1.jpg' for day in (1, 2, 4)))}/{template}"

    def days(*day, **settings):
        return [(entry.day[-1], entry.label[-1]) for entry in listed(source, *day, **settings).entries]

    assert days() == [("1", "1"), ("2", "2"), ("4", "4")]
    assert days(date(2026, 3, 3)) == [("1", "1"), ("2", "2")]
    assert days(date(2026, 3, 3), window_days=2) == [("2", "2")]
    with pytest.raises(InputError, match="no day on or before 2026-02-28"):
        days(date(2026, 2, 28))


def test_days_that_cannot_be_read_are_named(make, listed):
    root = make("2026-03-01/a/1.jpg", "2026-03-02/b/1.jpg")
    with pytest.raises(InputError, match=r"Add /\{date\}"):
        listed(root)
    make("03-03-2026/a/1.jpg")
    assert "03-03-2026" in listed(f"{root}/{{date}}").notices[0]


def test_a_manifest_resolves_paths_and_reports_by_line(make, listed):
    root = make("photos/1.jpg", "photos/2.jpg")
    (root / "lists").mkdir()
    manifest = root / "lists" / "all.csv"
    manifest.write_text("path,label,patient\n../photos/1.jpg,a,p1\n\n../photos/2.jpg,,p1\n../photos/3.jpg,b,p2\n")
    entries = listed(manifest, group_column="Patient").entries
    assert [(entry.source, entry.group, entry.status, entry.reason) for entry in entries] == [
        (f"{root}/photos/1.jpg", "p1", "", ""),
        (f"{root}/photos/2.jpg", "p1", "unlabelled", "line 4 of all.csv has no label"),
        (f"{root}/photos/3.jpg", "p2", "rejected", "the file is missing (line 5 of all.csv)"),
    ]


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_archives(make, listed, tmp_path, kind):
    root = make("top/a/é.jpg", "top/b/2.jpg", "top/LICENSE.txt", "__MACOSX/top/a/._1.jpg")
    archive = shutil.make_archive(tmp_path / "photos", kind, root)
    assert [(entry.source, entry.label, storage.read(*entry.span).decode()) for entry in listed(archive).entries] == [
        (f"{archive}!top/a/é.jpg", "a", "top/a/é.jpg"),
        (f"{archive}!top/b/2.jpg", "b", "top/b/2.jpg"),
    ]
    os.truncate(archive, 2048 if kind == "tar" else 100)
    with pytest.raises(InputError, match="truncated"):
        listed(archive)


def test_a_member_name_never_becomes_a_path(listed, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("../../escaped.jpg", b"x")
        archive.writestr("a/1.jpg", b"x")
    assert len(listed(tmp_path / "a.zip").entries) == 1
    assert not list(tmp_path.parent.rglob("escaped.jpg"))


def test_an_oversized_member_is_refused_unread(listed, tmp_path, monkeypatch):
    monkeypatch.setattr("photomill.components.core.photos.picture.MAX_BYTES", 10)
    (tmp_path / "big").write_bytes(bytes(11))
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(tmp_path / "big", "a/big.jpg")
    (entry,) = listed(tmp_path / "a.tar").entries
    assert (entry.status, entry.size) == ("rejected", 0)


def write_tfrecord(path, rows, compression=""):
    tf = frameworks.tensorflow()
    path.parent.mkdir(exist_ok=True)
    kinds = {bytes: "bytes_list", int: "int64_list", float: "float_list"}
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for row in rows:
            features = {key: {kinds[type(values[0])]: {"value": values}} for key, values in row.items()}
            writer.write(tf.train.Example(features={"feature": features}).SerializeToString())


def test_existing_tfrecords(listed, tmp_path):
    pixels = np.asarray(scene_image(0, (12, 8)))
    floats = (pixels / 255).ravel().tolist()
    write_tfrecord(tmp_path / "a" / "x.tfrecord", [{"image/encoded": [scene(0)], "image/class/text": [b"rose"]}])
    (entry,) = listed(tmp_path / "a" / "x.tfrecord").entries
    assert (entry.label, storage.read(*entry.span)) == ("rose", scene(0))

    book = {"image": floats, "shape": [8, 12, 3], "label": [b"daisy"], "label_int": [0]}
    write_tfrecord(tmp_path / "b" / "valid-00000-of-00001.gz", [book], "GZIP")
    (entry,) = listed(tmp_path / "b").entries
    assert (entry.label, entry.split) == ("daisy", "eval")
    assert (decode(storage.read(*entry.span), 320).pixels == pixels).all()

    # The second photo alone would pass for one from 0 to 1.
    rows = [
        {"image": [2 * value - 1 for value in floats], "label": [1.0]},
        {"image": [0.6] * len(floats), "label": [0.0]},
    ]
    write_tfrecord(tmp_path / "c" / "part.tfrecords", rows)
    with pytest.raises(InputError, match=r"Set source\.record_shape"):
        listed(tmp_path / "c")
    first, second = listed(tmp_path / "c", record_shape=(8, 12, 3)).entries
    assert (first.label, second.label) == ("1", "0")
    assert (decode(storage.read(*first.span), 320).pixels == pixels).all()
    assert (decode(storage.read(*second.span), 320).pixels == 204).all()
