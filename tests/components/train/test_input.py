import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from photomill.components.core.data.canvases import CanvasReader
from photomill.components.core.photos.picture import Geometry
from photomill.components.core.photos.pixels import on_canvas
from photomill.components.core.runtime import frameworks
from photomill.components.core.settings import AugmentSettings
from photomill.components.train.feed import Feed, Inputs, PhotoLoader


@given(st.integers(5, 80), st.integers(1, 30), st.integers(1, 9), st.integers(1, 5))
def test_workers_read_disjoint_rows_in_equal_steps_and_score_each_once(photos, held_out, batch_size, ranks):
    train, others = (Inputs(lambda rows: rows, np.zeros(size, np.int32)) for size in (photos, held_out))
    feeds = [Feed(train, others, batch_size, 0, rank, ranks) for rank in range(ranks)]
    (steps,) = {feed.steps_per_epoch for feed in feeds}
    read = [{row for step in range(steps, 2 * steps) for row in feed.train_batch(step).inputs} for feed in feeds]
    assert sorted(row for rows in read for row in rows) == list(range(photos))
    batches = [feed.eval_batch(number) for feed in feeds for number in range(feed.eval_steps)]
    assert sorted(row for batch in batches for row in batch.inputs[batch.weights == 1]) == list(range(held_out))
    seeds = [tuple(feed.train_batch(step).seeds[0]) for feed in feeds for step in range(2)]
    assert len(set(seeds)) == len(seeds)


@pytest.mark.parametrize("in_processes", [False, True])
@pytest.mark.parametrize("room", [0, 25, 1000])
def test_photos_are_the_same_whether_kept_or_streamed(done, room, in_processes):
    dataset = done.dataset
    examples, geometry = dataset.examples("train"), Geometry(size=16, canvas=16, resize="crop")
    loader = PhotoLoader(CanvasReader(dataset.store, geometry, in_processes), examples, room * 16 * 16 * 3)
    loader.fill(np.arange(len(examples)))
    for rows in np.random.default_rng(0).integers(0, 50, (4, 40)):
        assert (loader(rows) == [on_canvas(dataset.image(examples[row]), geometry) for row in rows]).all()
    assert loader.used <= room


RAMP = np.uint8(np.broadcast_to(np.arange(40)[:, None] * 4 + 40, (200, 40, 40, 3)))


def augmented(seed=1, size=40, **settings):
    tf = frameworks.tensorflow()
    from photomill.components.train.augment import StepSeed, augment

    return augment(
        tf.constant(RAMP), StepSeed(tf.constant([seed, 7])), size, AugmentSettings(**settings), "float32"
    ).numpy()


def test_without_settings_the_centre_is_unchanged():
    assert (augmented(size=20) == RAMP[:, 10:30, 10:30]).all()


def test_flips_are_drawn_per_photo_and_per_step():
    pixels = augmented(flip="horizontal")
    is_flipped = pixels[:, 0, 0, 0] > 100
    assert 70 < is_flipped.sum() < 130
    assert pixels[is_flipped] == pytest.approx(RAMP[is_flipped, :, ::-1], abs=0.01)
    assert (pixels == augmented(flip="horizontal")).all()
    assert (pixels != augmented(2, flip="horizontal")).any()


def test_each_change_has_the_stated_range():
    def span(values):
        return pytest.approx((values.min(), values.max()), rel=0.1)

    row = {
        name: augmented(**{name: value})[:, 0, :, 0]
        for name, value in [("shift", 0.1), ("contrast", 0.5), ("brightness", 0.1), ("crop", 0.5)]
    }
    assert span((row["shift"][:, 20] - 120) / 4) == (-4, 4)
    assert span((row["contrast"][:, 21] - row["contrast"][:, 20]) / 4) == (0.5, 1.5)
    assert span((row["brightness"][:, 20] - 120) / 255) == (-0.1, 0.1)
    assert span((row["crop"][:, 21] - row["crop"][:, 20]) / 4) == (0.5, 1)
    assert span(augmented(size=20, crop=1)[:, 0, 0, 0]) == (40, 120)
    assert (augmented(noise=0.2) - RAMP).std() == pytest.approx(51, rel=0.02)
