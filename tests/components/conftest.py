from functools import partial

import pytest

from tests.components.work import Work

CLASSES = ["blue", "green", "red"]


@pytest.fixture
def work(tmp_path):
    return Work(tmp_path / "work")


@pytest.fixture(scope="session")
def done(photos, tiny_weights, tmp_path_factory):
    """Every step up to the export, with their reports. Shared, so never change it."""
    work = Work(tmp_path_factory.mktemp("done"))
    work.sizes = work.split(photos).splits
    work.transform(CLASSES)
    work.scores = work.evaluate(tiny_weights, CLASSES)
    work.export(work.output("transform"))
    return work


@pytest.fixture
def scored(work, done, tiny_weights):
    """Takes a source up to its scores, and gives a function that exports the model."""

    def scored(source, weights=tiny_weights, **split):
        work.evaluate(weights, sorted(work.split(source, **split).classes))
        return partial(work.export, done.output("transform"))

    return scored
