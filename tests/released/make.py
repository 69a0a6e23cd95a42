"""Writes `format-1.tar.xz`: what release 0.2.0 stores. It runs on that release's modules and test helpers:

mkdir -p old/photomill && git archive 1ae8529 components pipeline | tar -x -C old/photomill
git archive 1ae8529 tests | tar -x -C old && PYTHONPATH=old python tests/released/make.py
"""

import contextlib
import os
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from tests import chain
from tests.pictures import write_classes

ARCHIVE = Path(__file__).resolve().with_name("format-1.tar.xz")
# Records hold absolute paths, and this one is the same wherever the archive is unpacked.
HERE = "/proc/self/cwd"
DAYS, MISTYPED = f"{HERE}/days/{{date}}", f"{HERE}/mistyped/{{date}}"
SETTINGS = ["model.backbone=small_cnn", f"model.weights={HERE}/model.safetensors", "image.size=32"]
UNTRAINED = ["train.optimizer=sgd", "train.learning_rate=1e-9", "train.epochs=1"]


def write_weights():
    """Of two values per tensor, so that they compress well."""
    from photomill.components import frameworks

    frameworks.keras().utils.set_random_seed(1)
    from photomill.components.models.backbones import build_backbone

    tensors = build_backbone("small_cnn", 32, None).current_tensors()
    save_file({name: np.sign(value) * np.abs(value).mean() for name, value in tensors.items()}, "model.safetensors")


def write_photos():
    for source, days in (("days", ["2026-03-01", "2026-03-02"]), ("mistyped", ["2026-03-01", "2962-03-02"])):
        for seed, day in enumerate(days):
            write_classes(f"{source}/{day}", 20 if seed else 40, ["red", "green"], seed)


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    os.environ["LOGNAME"] = "operator"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_weights()
        write_photos()
        for day in ("2026-03-01", "2026-03-02"):
            chain.run(DAYS, f"{HERE}/work", *SETTINGS, day=day, run_id=day)
        chain.run(DAYS, f"{HERE}/work", *SETTINGS, *UNTRAINED, run_id="held")
        chain.run(DAYS, f"{HERE}/work", *SETTINGS, "model.l2=0.01", until="split", run_id="stopped")
        chain.run(MISTYPED, f"{HERE}/work-mistyped", *SETTINGS)
        with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
            archive.add(".", filter=without_owner)


if __name__ == "__main__":
    main()
