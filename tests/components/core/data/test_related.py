import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from photomill.components.core.data import neighbours
from photomill.components.core.data.families import families
from photomill.components.core.data.photo_index import Photo
from photomill.components.core.data.related import Clues, related_groups


def clues(subjects, frames=1, change=0.0, seed=0, classes=2):
    """Frames of a subject are `change` apart in content. Their thumbnails have nothing in common."""
    random, rows = np.random.default_rng(seed), np.repeat(np.arange(subjects), frames)
    sketches = random.normal(size=(subjects, 128))[rows] + change * random.normal(size=(len(rows), 128))
    sketches += 20 * np.eye(128)[rows % classes]
    thumbnails = random.integers(0, 120, (len(rows), 256), np.uint8)
    return Clues(rows % classes, np.float32(sketches), thumbnails, np.zeros(len(rows), int)), rows


@pytest.mark.parametrize(("subjects", "classes"), [(1, 1), (2, 2), (60, 2), (600, 2), (600, 100)])
def test_sharing_a_class_is_not_being_related(subjects, classes):
    assert related_groups(clues(subjects, classes=classes)[0]).max() + 1 >= 0.98 * subjects


@pytest.mark.parametrize(("subjects", "frames", "change"), [(20, 5, 0.5), (200, 5, 0.5), (20, 40, 0.1)])
def test_frames_of_one_subject_are_a_group(subjects, frames, change):
    given, truth = clues(subjects, frames, change)
    assert related_groups(given).tolist() == truth.tolist()


@pytest.mark.parametrize("alter", [np.fliplr, np.rot90, lambda thumbnail: thumbnail * 2])
def test_a_thumbnail_gives_away_a_flip_a_turn_and_another_exposure(alter):
    given, _ = clues(500)
    given.thumbnails[2] = alter(given.thumbnails[0].reshape(16, 16)).ravel()
    groups = related_groups(given)
    assert groups[2] == groups[0] and groups.max() == 498


def test_photos_that_are_a_little_alike_are_related_only_if_taken_together():
    given, _ = clues(1000)
    given.sketches[[2, 6]] += 0.5 * (given.sketches[[0, 4]] - 20 * np.eye(128)[0])
    given.taken[:8] = 100, 102, 101, 103, 200, 0, 260, 0
    assert related_groups(given)[:8].tolist() == [0, 1, 0, 2, 3, 4, 5, 6]


def test_a_class_never_becomes_one_group_unless_the_user_says_so():
    given, _ = clues(200)
    even = list(range(0, 200, 2))
    assert np.bincount(related_groups(given._replace(named=[even]))).max() == 25
    assert np.bincount(related_groups(given._replace(given=[even]))).max() == 100


def test_among_many_photos_pairs_are_found_without_comparing_all(monkeypatch):
    monkeypatch.setattr(neighbours, "MOST_COMPARED", 500)
    monkeypatch.setattr(neighbours, "CELL", 50)
    given, truth = clues(1000, 3, 0.3)
    groups = related_groups(given)
    assert 1000 <= groups.max() + 1 == len(set(zip(groups, truth, strict=True))) < 1030


@given(st.integers(1, 80))
def test_equal_vectors_give_only_a_few_pairs_each(count):
    assert len(neighbours.near_pairs(np.ones((count, 1), np.float32), 0.5).rows) == count * min(count - 1, 20)


def named(*paths):
    photos = [Photo(f"/{path}", path.split("/")[0], "train", "accepted", "", path, "", "", "", 0, 0) for path in paths]
    return families(photos).named


@pytest.mark.parametrize(
    "paths",
    [
        ["a/IMG_7_jpg.rf.0a1b2c.jpg", "a/IMG_7_jpg.rf.ff01.jpg"],
        ["a/7.jpg", "a/7_Flipped.jpg", "a/7_aug_2.png", "a/7_rot90_hflip.jpg"],
        ["a/IMG_1_BURST001.jpg", "a/IMG_1_BURST002.jpg"],
        [f"a/a_original_7.jpg_{digit * 8}-1234-1234-1234-123456789abc.jpg" for digit in "12"],
    ],
)
def test_names_that_tools_give_to_copies_make_a_family(paths):
    assert named(*paths, "a/other.jpg", "b/7.jpg", "a/may/7.jpg") == [sorted(paths)]


def test_names_that_only_look_like_that_do_not():
    assert named(*(f"a/{stem}_{number}.jpg" for stem in ("leaf_rot", "IMG", "carrot") for number in range(40))) == []
