"""The cache loop, on steps that do next to nothing."""

import os
from pathlib import Path

import psutil
import pytest

from photomill.components.core.runtime.days import now
from photomill.components.core.runtime.errors import InputError
from photomill.components.core.store.keys import CODE_VERSIONS
from photomill.pipeline.config import load_config
from photomill.pipeline.runner import take_through
from photomill.pipeline.runs.facts import RunFacts, load_facts
from photomill.pipeline.runs.run import Run
from photomill.pipeline.step_names import STEP_NAMES
from photomill.pipeline.steps import STEPS, waves
from tests.trivial_steps import FIRST, LAST, LEFT, PLAN, REPORTS, RIGHT


@pytest.fixture
def new(tmp_path, monkeypatch):
    monkeypatch.setenv("PHOTOMILL_CORES", "2")

    def new(*settings, **fields):
        config = load_config(None, settings, workdir=tmp_path)
        facts = RunFacts("run", config.model_dump(mode="json"), "", "", now(), "", [], None, [], dict(CODE_VERSIONS))
        return Run(config, load_facts(str(tmp_path), "run") or facts if fields else facts, **fields)

    return new


def made_by(run, plan=PLAN):
    """The steps that had work to do."""
    return take_through(run, plan, lambda: [name for name, entry in run.passed.items() if not entry["reused"]], 0)


def test_a_step_is_made_once_per_set_of_inputs(new):
    assert made_by(new()) == ["first", "left", "right", "last"]
    assert made_by(new()) == []
    assert made_by(new("split.test=20")) == ["left", "last"]


def test_steps_that_need_nothing_of_each_other_run_side_by_side(new, tmp_path):
    (tmp_path / "meet").touch()
    made_by(run := new())
    elsewhere = [name for name, kind in REPORTS.items() if run.report(kind).process != os.getpid()]
    assert elsewhere == ["right"]


def test_on_one_core_they_take_turns_in_this_process(new, monkeypatch):
    monkeypatch.setenv("PHOTOMILL_CORES", "1")
    made_by(run := new())
    assert {run.report(kind).process for kind in REPORTS.values()} == {os.getpid()}


def test_a_failure_beside_comes_back_as_itself_and_the_other_step_stays_made(new, tmp_path):
    (tmp_path / "refuse-right").touch()
    with pytest.raises(InputError, match=r"^right refuses\.$"):
        made_by(new())
    (tmp_path / "refuse-right").unlink()
    assert made_by(new()) == ["right", "last"]


def test_a_failure_ends_the_step_beside_it(new, tmp_path):
    for name in ("meet", "refuse-left", "hang-right"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="left refuses"):
        made_by(new())
    assert not psutil.pid_exists(int((tmp_path / "here-right").read_text()))


@pytest.mark.parametrize("finder", ["left", "right"])
def test_damage_that_a_step_finds_is_named_and_made_again(new, tmp_path, finder):
    made_by(new(), [[FIRST]])
    (tmp_path / f"damage-{finder}").touch()
    assert sorted(made_by(run := new())) == ["first", "last", "left", "right"]
    assert run.notices == [f"{run.output('first')}/made is damaged (it has changed). What it held is made again."]


def test_a_named_run_stops_when_what_defines_it_comes_out_differently(new):
    made_by(run := new(is_named=True))
    Path(run.output("left"), "made").unlink()
    assert made_by(new(is_named=True)) == ["left"]
    Path(run.output("last"), "made").unlink()
    with pytest.raises(InputError, match="has lost what its last step made"):
        made_by(new(is_named=True))


def test_two_calls_that_share_a_run_both_add_their_step(new, tmp_path):
    made_by(new(is_named=True), [[FIRST]])
    one, other = (new(is_named=True, is_shared=True) for _ in range(2))
    made_by(one, [[FIRST], [LEFT]])
    made_by(other, [[FIRST], [RIGHT]])
    assert set(load_facts(str(tmp_path), "run").steps) == {"first", "left", "right"}


def test_a_run_that_went_past_a_step_before_it_existed_does_not_take_it(new):
    last = LAST._replace(key=lambda run: "0" * 20)
    made_by(new(is_named=True), [[FIRST], [LEFT], [last._replace(needs=lambda config: ["left"])]])
    assert made_by(new(is_named=True), [[FIRST], [LEFT, RIGHT], [last]]) == []


def names(until, *settings):
    return [[step.name for step in wave] for wave in waves(until, load_config(None, settings))]


def test_every_step_is_listed_alike_and_a_whole_run_reaches_it():
    assert list(STEPS) == list(STEP_NAMES) == [step.name for step in STEPS.values()]
    assert [name for wave in names("publish") for name in wave] == list(STEPS)


def test_embed_waits_for_transform_only_if_it_must_and_scratch_needs_none():
    assert names("train")[2:] == [["transform", "embed"], ["train"]]
    assert names("embed")[2:] == [["embed"]]
    assert names("embed", "image.standardize=dataset")[2:] == [["transform"], ["embed"]]
    assert names("train", "train.mode=scratch")[2:] == [["transform"], ["train"]]
