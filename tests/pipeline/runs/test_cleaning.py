import json
import os
from datetime import UTC, datetime, timedelta

import pytest

from photomill.pipeline.config import load_config
from photomill.pipeline.runs.cleaning import clean
from photomill.pipeline.wiring.publishing import promote
from tests import chain
from tests.pictures import write_classes

pytestmark = pytest.mark.usefixtures("one_core")


def edit_record(workdir, run, change):
    file = workdir / "runs" / run / "run.json"
    record = json.loads(file.read_text())
    change(record)
    file.write_text(json.dumps(record))


def make_old(record):
    record["listed_at"] = (datetime.now(UTC) - timedelta(3)).isoformat()


def shards(workdir):
    return sorted(workdir.glob("records/*/shards/*.tfrecord"))


def test_an_old_run_that_stopped_after_convert_is_kept_with_its_shards(photos, tmp_path):
    chain.run(photos, tmp_path, until="convert", run_id="stopped")
    edit_record(tmp_path, "stopped", make_old)
    before = shards(tmp_path)
    assert "Removed 0 runs" in chain.cli("clean", "--workdir", tmp_path).stdout
    assert shards(tmp_path) == before != []


def test_runs_that_stopped_early_do_not_crowd_out_those_with_a_model(photos, workdir, tiny):
    scored = chain.run(photos, workdir, *tiny, "model.l2=0.1", until="evaluate")["run"]
    edit_record(workdir, scored, lambda record: record["steps"].update(publish={"key": ""}))
    chain.run(photos, workdir, until="convert")
    assert clean(load_config(workdir=workdir), 1, 1).runs == 0


def test_no_cache_goes_while_it_is_unknown_what_a_kept_run_needs(workdir, tmp_path):
    chain.run(write_classes(tmp_path / "in", 5, seed=1), workdir, until="convert", run_id="other")
    os.truncate(workdir / "runs/other/run.json", 10)
    before = shards(workdir)
    assert f"{workdir}/runs/other/run.json is damaged" in chain.cli("clean", "--workdir", workdir).stderr
    assert shards(workdir) == before


def test_a_renamed_setting_breaks_neither_clean_nor_promote(photos, workdir, tiny):
    chain.run(photos, workdir, *tiny, "model.l2=0.1", until="export", run_id="old")

    def rename(record):
        record["settings"]["train"]["balance_classes"] = record["settings"]["train"].pop("balance")
        record["settings"]["train"]["schedule"] = "retired"

    edit_record(workdir, "old", rename)
    config = load_config(workdir=workdir)
    assert clean(config, 30, 5).runs == 0
    assert promote(config, "old", "").number == 2
