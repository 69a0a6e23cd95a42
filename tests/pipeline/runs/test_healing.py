"""Whatever is damaged in the caches is named, and made again from the source."""

import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

from photomill.components.core.runtime.errors import PhotomillError
from photomill.components.core.store import formats, storage
from photomill.pipeline.config import load_config
from photomill.pipeline.wiring.publishing import promote
from tests import chain
from tests.pictures import scene, write_classes

pytestmark = pytest.mark.usefixtures("one_core")

CACHES = [
    "records/*/shards/*.tfrecord",
    "records/*/shards/subsets/*",
    "records/*/[pfc]*/*.parquet",
    "embeddings/*/*.npz",
    "unpacked/*/*.p*",
    *(f"steps/{step}/**/*" for step in ("convert", "split", "transform", "embed", "train", "evaluate", "export")),
    "inventory.json",
]


def cut(file, chance):
    os.truncate(file, chance.randrange(file.stat().st_size))


def change_a_byte(file, chance):
    data = bytearray(file.read_bytes())
    data[chance.randrange(len(data))] ^= chance.randrange(1, 256)
    file.write_bytes(data)


def delete(file, chance):
    file.unlink()


def outcome(result):
    """The splits, and the predictions for the test photos."""
    workdir = Path(result["report"]).parents[2]
    key = chain.read_json(f"{workdir}/runs/{result['run']}/run.json")["steps"]["evaluate"]["key"]
    predictions = formats.read_arrays(f"{workdir}/steps/evaluate/{key}/predictions.npz")
    shards = chain.read_json(result["records"])
    stored = {name: sorted(record[:2] for record in chain.records_in(files)) for name, files in shards.items()}
    return (chain.index(result), stored, predictions["ids"].tobytes()), np.exp(predictions["log_probabilities"])


def assert_same(result, expected):
    (facts, probabilities), (expected_facts, expected_probabilities) = outcome(result), expected
    assert facts == expected_facts
    assert probabilities == pytest.approx(expected_probabilities, abs=0.01)


@pytest.fixture(scope="module")
def sound(photos, tiny, tmp_path_factory):
    """A work directory with every kind of cache, and what a clean run and one with another head give."""
    root = tmp_path_factory.mktemp("sound")
    source = shutil.make_archive(root / "photos", "zip", photos)
    # A change of split leaves shards that have to be cut up.
    chain.run(source, root / "work", *tiny, until="convert")
    settings = [*tiny, "split.test=15"]
    first = outcome(chain.run(source, root / "work", *settings))
    shutil.copytree(root / "work", root / "spare")
    return (
        root,
        source,
        settings,
        first,
        outcome(chain.run(source, root / "work", *settings, "model.l2=0.1", until="evaluate")),
    )


@pytest.mark.parametrize("seed", range(2 * len(CACHES)))
def test_any_damaged_file_heals(sound, seed):
    root, source, settings, first, other_head = sound
    shutil.rmtree(root / "work")
    workdir, chance = shutil.copytree(root / "spare", root / "work"), random.Random(seed)
    files = sorted(file for file in workdir.glob(CACHES[seed % len(CACHES)]) if file.is_file() and file.stat().st_size)
    chance.choice([cut, change_a_byte, delete])(chance.choice(files), chance)

    result = chain.run(source, workdir, *settings)
    assert_same(result, first)
    assert chain.serve(result["saved_model"], [scene(0, colour="red")])["label"] == [b"red"]
    # This one has to read the embeddings.
    assert_same(chain.run(source, workdir, *settings, "model.l2=0.1", until="evaluate"), other_head)


@pytest.fixture(scope="module")
def grown(photos, tiny, tmp_path_factory):
    """Five more photos, and what a clean run makes of them."""
    root = tmp_path_factory.mktemp("grown")
    source = write_classes(shutil.copytree(photos, root / "in"), 5, ["red"], seed=1)
    return source, root / "work", outcome(chain.run(source, root / "work", *tiny, until="evaluate"))


@pytest.mark.parametrize("damage", [cut, delete])
@pytest.mark.parametrize("pattern", ["records/*/shards/*.tfrecord", "embeddings/*/*.npz", "records/*/photos/*"])
def test_damage_is_named_and_made_again_when_photos_are_added(grown, workdir, tiny, pattern, damage):
    source, clean, expected = grown
    # Only to save the seconds that tf.Transform takes.
    shutil.copytree(clean / "steps/transform", workdir / "steps/transform", dirs_exist_ok=True)
    file = max(workdir.glob(pattern), key=lambda file: file.stat().st_size)
    damage(file, random.Random(0))
    result = chain.run(source, workdir, *tiny, until="evaluate")
    assert_same(result, expected)
    assert f"{file} is damaged" in result["notices"][0]
    again = chain.run(source, workdir, *tiny, until="evaluate")
    assert (len(again["reused"]), again["notices"]) == (6, [])


def test_damage_that_only_shows_when_a_file_is_read_heals_in_the_same_run(photos, workdir, tiny, finished):
    chain.run(photos, workdir, *tiny, until="convert")
    for segment in workdir.glob("embeddings/*/*.npz"):
        change_a_byte(segment, random.Random(0))
    # As if the disk had changed them: their stamps are the noted ones.
    noted = formats.read_document(f"{workdir}/inventory.json")
    for path, item in noted["files"].items():
        item[1] = storage.stat(f"{workdir}/{path}").stamp
    formats.write_document(f"{workdir}/inventory.json", noted, sealed=True)
    shutil.rmtree(workdir / "steps/train")
    result = chain.run(photos, workdir, *tiny, until="evaluate")
    assert_same(result, outcome(finished[1]))
    assert ".npz is damaged" in result["notices"][0]


def test_a_damaged_export_is_never_served(photos, workdir, tiny, finished):
    shutil.rmtree(workdir / "serving")
    (graph,) = workdir.glob("steps/export/*/saved_model/saved_model.pb")
    os.truncate(graph, 1000)
    with pytest.raises(PhotomillError, match=f"{graph} is damaged.*photomill export --run-id"):
        promote(load_config(workdir=workdir), finished[1]["run"], "")
    assert chain.versions(workdir) == []


def test_a_damaged_export_is_made_again_before_it_is_published(photos, workdir, tiny):
    shutil.rmtree(workdir / "serving")
    (graph,) = workdir.glob("steps/export/*/saved_model/saved_model.pb")
    os.truncate(graph, 1000)
    result = chain.run(photos, workdir, *tiny)
    assert chain.serve(workdir / "serving/1", [scene(0, colour="red")])["label"] == [b"red"]
    assert f"{graph} is damaged" in result["notices"][0]


def test_a_served_version_that_was_cut_short_is_replaced(photos, workdir, tiny):
    os.truncate(workdir / "serving/1/saved_model.pb", 1000)
    assert chain.run(photos, workdir, *tiny)["version"] == 2
    assert chain.serve(workdir / "serving/2", [scene(0, colour="red")])["label"] == [b"red"]


def test_a_folder_that_vanishes_after_listing_is_read_once_it_returns(tmp_path, monkeypatch):
    from photomill.components import convert

    source, real = write_classes(tmp_path / "in"), convert.convert

    def without_a_folder(*arguments):
        (source / "blue").rename(tmp_path / "away")
        try:
            return real(*arguments)
        finally:
            (tmp_path / "away").rename(source / "blue")

    with monkeypatch.context() as patch:
        patch.setattr(convert, "convert", without_a_folder)
        assert (
            chain.run(source, tmp_path / "work", "convert.max_rejected=1", until="convert")["images"]["rejected"] == 40
        )
    result = chain.run(source, tmp_path / "work", "convert.max_rejected=1", until="convert")
    assert result["images"] == {"accepted": 120, "rejected": 0, "new": 40}
    assert chain.run(source, tmp_path / "work", "convert.max_rejected=1", until="convert")["reused"] == ["convert"]
