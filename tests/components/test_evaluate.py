from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from photomill.components.core.data.outcome_table import OutcomeTable
from photomill.components.evaluate.basis import Evidence, choose_basis
from tests.pictures import encode, scene, scene_image, write_classes


def write_bursts(folder, subjects=60):
    """The labels have nothing to do with the photos, so new photos would get half right."""
    for subject in range(subjects):
        (folder / "ab"[subject % 2]).mkdir(parents=True, exist_ok=True)
        image = scene_image(subject, (132, 100))
        for frame in range(5):
            photo = encode(image.crop((frame, 4 - frame, 128 + frame, 100 - frame)))
            (folder / "ab"[subject % 2] / f"{subject}-{frame}.jpg").write_bytes(photo)
    return folder


def test_bursts_do_not_inflate_the_figures(work, tmp_path, tiny_weights):
    work.split(write_bursts(tmp_path / "in"), drop_near_duplicates=False)
    scores = work.evaluate(tiny_weights, ["a", "b"])
    assert (scores.basis, scores.test_accuracy > 0.85) == ("cross_validation", True)
    assert scores.interval[0] < 0.5 < scores.interval[1] and scores.accuracy < 0.7
    assert "source.group_pattern" in scores.notices[0]

    other = work.evaluate(tiny_weights, ["a", "b"], l2=1e-4)
    assert other.accuracy == scores.accuracy < other.test_accuracy
    assert "those of the default head" in other.notices[1]


def test_groups_that_the_user_names_need_no_notice(work, tmp_path, tiny_weights):
    work.split(write_bursts(tmp_path / "in"), group_pattern=r"(\d+)-\d\.jpg")
    scores = work.evaluate(tiny_weights, ["a", "b"])
    assert (scores.notices, scores.accuracy < 0.7) == ([], True)


def test_every_photo_has_a_prediction_and_a_small_class_has_scores(work, tmp_path, tiny_weights):
    source = write_classes(write_classes(tmp_path / "in", 30, ["red", "green"]), 12, ["blue"])
    # A photo's split follows from its bytes, which vary with the encoder, so four that train are picked.
    work.split(source)
    kept = [photo.source for photo in work.index() if (photo.label, photo.split) == ("blue", "train")][:4]
    for path in set((source / "blue").iterdir()) - set(map(Path, kept)):
        path.unlink()
    assert work.split(source).classes["blue"]["test"] == 0
    scores = work.evaluate(tiny_weights, ["blue", "green", "red"])
    assert (scores.photos, scores.per_class["blue"].photos, scores.baseline_accuracy) == (64, 4, 30 / 64)
    assert scores.balanced_accuracy == pytest.approx(np.mean([row.recall for row in scores.per_class.values()]))
    assert set(OutcomeTable.load(work.output("evaluate")).ids) == {photo.id for photo in work.index()}


def test_a_supplied_test_split_is_scored_as_given(work, tmp_path, tiny_weights):
    write_classes(tmp_path / "in/train", 30)
    for colour, label in (("red", "red"), ("green", "green"), ("blue", "red")):
        (tmp_path / "in/test" / label).mkdir(parents=True, exist_ok=True)
        (tmp_path / f"in/test/{label}/{colour}.jpg").write_bytes(scene(1, colour=colour))
    work.split(tmp_path / "in")
    scores = work.evaluate(tiny_weights, ["blue", "green", "red"])
    assert (scores.basis, scores.photos, scores.accuracy) == ("given_test", 3, 2 / 3)
    assert scores.notices == ["Too few photos were held out to score blue. Add photos."]


def test_the_time_that_a_photo_was_taken_is_kept_even_if_it_is_encoded_again(work, tmp_path):
    source, exif = write_classes(tmp_path / "in", 1), Image.Exif()
    exif[0x0112], exif[0x0132] = 6, "2026:05:06 00:00:00"
    exif.get_ifd(0x8769)[0x9003] = "2026:01:01 00:00:07"
    (source / "red/camera.jpg").write_bytes(encode(scene_image(0), exif=exif))
    work.convert(source)
    assert sorted(record.taken for record in work.store.records().values()) == [0, 0, 0, 1_767_225_607]


@pytest.mark.parametrize(
    ("test", "leaked", "is_own", "is_judged", "test_is_right", "expected"),
    [
        (1200, 100, True, True, True, ("test", 1100)),
        (1200, 300, True, True, True, ("cross_validation", 5900)),
        (100, 10, True, True, True, ("cross_validation", 5090)),
        (100, 10, False, True, True, ("test", 90)),
        (100, 90, False, True, True, ("cross_validation", 5010)),
        (100, 90, False, True, False, ("test", 100)),
        (100, 100, False, False, True, ("test", 100)),
    ],
    ids=["large", "large but related", "small", "another head", "its stand-in", "a failed one", "from scratch"],
)
def test_what_the_figures_rest_on(test, leaked, is_own, is_judged, test_is_right, expected):
    groups = np.arange(test + 5000)
    is_test, groups[:leaked] = groups < test, test
    evidence = Evidence(is_test, is_test | is_judged, ~is_test | test_is_right, groups)
    basis, counts = choose_basis(evidence, False, is_own)
    assert (basis, counts.sum()) == expected
