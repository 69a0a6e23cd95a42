"""`kill -9` in each step, then a rerun."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests import chain
from tests.pictures import scene

# The real CLI, killed at an exact moment: with a file written but not yet renamed into place.
DYING = """
import os, re, signal, sys
from photomill.pipeline.cli import main
pattern, left = re.compile(sys.argv.pop(1)), [int(sys.argv.pop(1))]
def watch(event, arguments):
    if event == "os.rename" and pattern.search(str(arguments[1])):
        left[0] -= 1
        if not left[0]:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(watch)
main()
"""
MOMENTS = [
    (r"/shards/\w+\.tfrecord", 3),
    (r"/records/\d+/files/", 1),
    (r"/steps/split/\w+/eval\.parquet", 1),
    (r"/steps/transform/\w+/manifest", 1),
    (r"/embeddings/", 1),
    (r"/steps/train/\w+/model\.json", 1),
    (r"/steps/evaluate/\w+/manifest", 1),
    (r"/steps/export/.*/saved_model\.pb", 1),
    (r"/staging/saved_model\.pb", 1),
    (r"/verdict\.json", 1),
]


def test_a_kill_in_every_step_changes_nothing(photos, tiny, finished, tmp_path):
    for pattern, occurrence in MOMENTS:
        command = [
            sys.executable,
            "-c",
            DYING,
            pattern,
            str(occurrence),
            "run",
            *chain.arguments(photos, tmp_path, *tiny),
        ]
        # With one core, shards and embeddings are written by the process that is watched.
        environment = os.environ | (
            {"PHOTOMILL_CORES": "1"} if re.search("shards|transform|embeddings", pattern) else {}
        )
        died = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert died.returncode == -9, (pattern, died.stderr)
        assert chain.versions(tmp_path) == ([1] if "verdict" in pattern else [])

    result, expected = chain.run(photos, tmp_path, *tiny), finished[1]
    assert (result["published"], chain.versions(tmp_path)) == (True, [1])
    assert (chain.index(result), result["accuracy"]) == (chain.index(expected), expected["accuracy"])
    answers = [
        chain.serve(model, [scene(0)])["probabilities"] for model in (tmp_path / "serving/1", expected["saved_model"])
    ]
    assert answers[0] == pytest.approx(answers[1], abs=0.01)
    shards = {shard for shards in chain.read_json(result["records"]).values() for shard in shards}
    assert {str(path) for path in Path(tmp_path).glob("records/*/shards/*")} == shards
    assert len(chain.records_in(sorted(shards))) == len(np.unique(chain.embedded_ids(tmp_path))) == 180


def test_a_step_beside_another_ends_with_a_killed_run(photos, tmp_path):
    arguments = chain.arguments(photos, tmp_path, "model.backbone=mobilenet_v2")
    chain.cli("split", *arguments)
    process = chain.start("run", *arguments, env=os.environ | {"PHOTOMILL_CORES": "2"})
    # It has begun on the test photos, and would go on to all the others.
    chain.wait_for(lambda: any(tmp_path.glob("embeddings/*/locks/*")), pause=0.005)
    (helper,) = psutil.Process(process.pid).children()
    process.kill()
    process.communicate()
    chain.wait_for(lambda: not chain.is_alive(helper))
    assert len(chain.embedded_ids(tmp_path)) < 180


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", tmp_path], capture_output=True).returncode:
        pytest.skip("mounting a small file system needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.slow
def test_a_full_disk_is_named_at_every_step_and_a_rerun_succeeds(photos, tiny, finished, small_disk):
    (small_disk / "temporary").mkdir()
    environment = os.environ | {"TMPDIR": str(small_disk / "temporary")}
    arguments = [*chain.arguments(photos, small_disk / "work", *tiny), "--json"]
    for step in ("convert", "split", "transform", "embed", "train", "evaluate", "export", "publish"):
        # Room for the smallest files only, so that the step has begun when it fails.
        (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - 2**14))
        last = chain.cli(step, *arguments, code=1, env=environment).stderr.splitlines()[-1]
        assert re.fullmatch(f"Error: Cannot .* {small_disk}.*: No space left on device", last)
        (small_disk / "filler").unlink()
        result = json.loads(chain.cli(step, *arguments, env=environment).stdout)
    assert (result["published"], result["accuracy"]) == (True, finished[1]["accuracy"])
