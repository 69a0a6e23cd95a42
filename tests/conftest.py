import os
import shutil

import pytest
from hypothesis import settings

from tests import chain
from tests.pictures import write_classes

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
# No test may take a developer's cluster for its own.
for name in ("TF_CONFIG", "KERAS_BACKEND", "SLURM_PROCID"):
    os.environ.pop(name, None)


@pytest.fixture(scope="session")
def tiny_weights(tmp_path_factory):
    """A backbone that is quick and needs no download: the small CNN with fixed random weights."""
    from safetensors.numpy import save_file

    from photomill.components.core.runtime import frameworks

    frameworks.keras().utils.set_random_seed(1)
    from photomill.components.core.models.on_keras import build_backbone

    weights = tmp_path_factory.mktemp("weights") / "model.safetensors"
    save_file(build_backbone("small_cnn", 32, None).current_tensors(), weights)
    return weights


@pytest.fixture(scope="session")
def tiny(tiny_weights):
    return ["model.backbone=small_cnn", f"model.weights={tiny_weights}", "image.size=32"]


@pytest.fixture
def one_core(monkeypatch):
    """Saves starting processes, for tests that are not about them."""
    monkeypatch.setenv("PHOTOMILL_CORES", "1")


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Three classes of 60 photos. Shared, so never change it."""
    return write_classes(tmp_path_factory.mktemp("photos"), 60)


@pytest.fixture(scope="session")
def finished(photos, tiny, tmp_path_factory):
    """The work directory and the result of one whole run. Shared, so never change it."""
    workdir = tmp_path_factory.mktemp("finished")
    return workdir, chain.run(photos, workdir, *tiny)


@pytest.fixture
def workdir(finished, tmp_path):
    """A copy of that work directory."""
    return shutil.copytree(finished[0], tmp_path / "work")
