import hashlib
import json
import os
import shutil
from contextlib import closing
from functools import partial

import psutil
import pytest

from photomill.components.core.data.records import Checked, Record, RecordStore
from photomill.components.core.runtime.beam_jobs import beam_pipeline, reporting
from photomill.components.core.runtime.errors import InputError, PhotomillError
from photomill.components.core.runtime.process_pool import ProcessPool
from photomill.components.core.settings import BeamSettings
from photomill.components.core.store import storage
from tests import chain, rendezvous
from tests.pictures import scene, write_classes


def statuses(result):
    return {storage.name(row["source"]): (row["status"], row["reason"]) for row in chain.index(result)}


def test_records_hold_the_files_own_bytes(photos, tmp_path):
    result = chain.run(photos, tmp_path, "beam.runner=DirectRunner", until="convert")
    files = [(file.parent.name, file.read_bytes()) for file in photos.glob("*/*")]
    shards = [str(shard) for shard in tmp_path.glob("records/*/shards/*.tfrecord")]
    assert len(shards) > 1
    assert sorted(chain.records_in(shards)) == sorted(
        (hashlib.sha256(data).hexdigest(), label, data) for label, data in files
    )
    assert result["images"] == {"accepted": 180, "rejected": 0, "new": 180}


def on_two_processes(work):
    """A local pipeline whose two batches go to a pool, as conversion's do."""
    import apache_beam as beam

    with closing(ProcessPool(2, "math")) as pool, beam_pipeline(BeamSettings(), 2) as pipeline:
        _ = pipeline | beam.Create([0, 1]) | beam.Map(reporting, lambda batch, pool: pool.call(work, batch), pool)


def test_batches_run_together_in_other_processes_and_open_no_port(tmp_path):
    before = rendezvous.listening(psutil.Process())
    on_two_processes(partial(rendezvous.meet, folder=tmp_path))
    assert [json.loads((tmp_path / f"seen-{batch}").read_text()) for batch in (0, 1)] == [before, before]
    assert len({os.getpid(), *(int((tmp_path / f"here-{batch}").read_text()) for batch in (0, 1))}) == 3


def test_a_process_that_dies_is_reported_in_one_line(tmp_path):
    with pytest.raises(PhotomillError, match=r"^A process that works on photos has died \(.*EXIT.*short\?$"):
        on_two_processes(os._exit)


def test_rows_from_a_worker_that_outlived_its_run_do_not_count(photos, tmp_path):
    store = RecordStore(f"{tmp_path}/records/320")
    identity = hashlib.sha256((photos / "red/0-0.jpg").read_bytes()).hexdigest()
    lost = Record(identity, "0-deleted.tfrecord", 0, 1, "red", 1, 1, 1, bytes(24), bytes(256))
    RecordStore(f"{store.location}/pending").add([lost], [Checked("key", identity)])
    assert chain.run(photos, tmp_path, until="convert")["images"]["new"] == 180
    assert storage.exists(store.shard(store.records()[identity].shard))


def test_each_unused_file_is_listed_with_its_reason(tmp_path):
    source = write_classes(tmp_path / "in")
    (source / "red/cut.jpg").write_bytes(scene(1)[:900])
    (source / "red/notes.txt").write_text("taken in May")
    (source / "red/gone.jpg").symlink_to("nowhere")
    with (source / "red/huge.jpg").open("wb") as huge:
        huge.truncate(2**40)
    shutil.copy(source / "red/0-0.jpg", source / "red/copy.jpg")
    shutil.copy(source / "red/0-1.jpg", source / "blue/both.jpg")
    result = chain.run(source, tmp_path / "work", until="convert")
    found = statuses(result)
    assert found["cut.jpg"] == ("rejected", "the JPEG is truncated")
    assert found["gone.jpg"] == ("rejected", "the file is missing")
    assert "the limit is 256 MiB" in found["huge.jpg"][1]
    assert found["notes.txt"][0] == "skipped"
    assert found["copy.jpg"] == ("duplicate", f"it is a copy of {source}/red/0-0.jpg")
    assert found["both.jpg"] == ("conflict", f"the same photo is labelled red in {source}/red/0-1.jpg")
    assert result["images"] == {"accepted": 119, "rejected": 3, "skipped": 1, "duplicate": 1, "conflict": 2, "new": 120}


def test_too_many_rejects_fail_the_run_and_keep_its_work(tmp_path):
    source = write_classes(tmp_path / "in", 10)
    for number in range(2):
        (source / f"red/bad{number}.jpg").write_text("<html>")
    with pytest.raises(
        InputError, match=r"2 of 32 photos were rejected.*convert.max_rejected.*bad0.jpg: it is an HTML page"
    ):
        chain.run(source, tmp_path / "work", until="convert")
    result = chain.run(source, tmp_path / "work", "convert.max_rejected=0.1", until="convert")
    assert result["images"] == {"accepted": 30, "rejected": 2, "new": 0}


def test_only_new_content_is_converted(tmp_path):
    source = write_classes(tmp_path / "in", 10)
    chain.run(source, source / "work", until="convert")
    (source / "red/0-0.jpg").rename(source / "blue/moved.jpg")
    (source / "red/added.jpg").write_bytes(scene(5))
    replaced = source / "red/0-1.jpg"
    before = replaced.stat()
    replaced.write_bytes(scene(6, (16, 16)).ljust(before.st_size, b"\0"))
    os.utime(replaced, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert chain.run(source, source / "work", until="convert")["images"] == {"accepted": 31, "rejected": 0, "new": 2}


def test_a_label_cannot_become_a_formula(tmp_path):
    source = write_classes(tmp_path / "in", 1)
    (source / "red").rename(source / "=SUM(1,2)")
    (source / "blue").rename(source / "-1")
    assert {row["label"] for row in chain.index(chain.run(source, tmp_path / "work", until="convert"))} == {
        "'=SUM(1,2)",
        "-1",
        "green",
    }


def test_a_store_that_only_the_calling_program_has(photos, tmp_path):
    storage.copy_folder(str(photos), "memory://photos/in")
    assert chain.run("memory://photos/in", tmp_path, until="convert")["images"]["accepted"] == 180
