import shutil
from pathlib import Path

import numpy as np

from photomill.pipeline.runs.facts import load_facts
from tests import chain
from tests.pictures import scene, write_classes


def test_a_head_setting_reuses_the_embeddings(photos, workdir, tiny):
    result = chain.run(photos, workdir, *tiny, "model.l2=0.5", until="evaluate")
    assert (result["reused"], result["embedded"]) == (["convert", "split", "transform", "embed"], 0)


def test_moving_the_photos_retrains_nothing(photos, workdir, tiny, tmp_path):
    result = chain.run(shutil.copytree(photos, tmp_path / "moved"), workdir, *tiny)
    assert (result["reused"], result["images"]["new"]) == (["transform", "embed", "train", "evaluate", "export"], 0)
    assert (result["outcome"], result["published"]) == ("unchanged", False)


def test_a_growing_folder_costs_only_its_new_photos(photos, workdir, tiny, tmp_path):
    source = write_classes(shutil.copytree(photos, tmp_path / "grown"), 5, seed=1)
    result = chain.run(source, workdir, *tiny)
    assert (result["images"]["new"], result["embedded"], result["version"]) == (15, 15, 2)
    assert "15 newest, 180 before" in Path(result["report"]).read_text()


def test_later_steps_keep_to_what_convert_listed(tmp_path):
    source = write_classes(tmp_path / "in")
    chain.run(source, tmp_path / "work", until="convert", run_id="scheduled__2026-03-01T00:00:00+00:00")
    (source / "red/late.jpg").write_bytes(scene(1))
    result = chain.run(
        source, tmp_path / "work", until="split", run_id="scheduled__2026-03-01T00:00:00+00:00", resume=True
    )
    assert result["images"] == {"accepted": 120, "rejected": 0, "new": 120}


def test_the_seed_decides_the_model(photos, workdir, tiny):
    def head(seed):
        shutil.rmtree(workdir / "steps/train")
        chain.run(
            photos,
            workdir,
            *tiny,
            "model.hidden=8",
            "model.dropout=0.2",
            "train.epochs=3",
            f"train.seed={seed}",
            until="train",
        )
        return np.load(next(workdir.glob("steps/train/*/head.npz")))["kernel0"]

    first = head(1)
    assert (first == head(1)).all()
    assert (first != head(2)).any()


def test_another_beam_runner_converts_and_embeds_the_same(photos, tiny, finished, tmp_path):
    result = chain.run(photos, tmp_path, *tiny, "beam.runner=BundleBasedDirectRunner", until="evaluate")
    assert (chain.index(result), result["accuracy"]) == (chain.index(finished[1]), finished[1]["accuracy"])
    assert sorted(chain.embedded_ids(tmp_path)) == sorted(chain.embedded_ids(finished[0]))


def test_a_single_step_leaves_the_record_of_a_whole_run_alone(photos, tiny, workdir):
    whole = chain.run(photos, workdir, *tiny)
    chain.run(photos, workdir, *tiny, until="convert")
    assert "export" in load_facts(str(workdir), whole["run"]).steps


def test_a_photo_that_moves_into_test_is_embedded_again_exactly(photos, tiny, workdir, finished):
    result = chain.run(photos, workdir, *tiny, "split.test=20", "split.eval=10", until="export")
    assert result["embedded"] == result["splits"]["test"] - finished[1]["splits"]["test"] > 0
    assert chain.report_of(result, "export")["largest_difference"] < 1e-4
