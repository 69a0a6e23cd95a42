import hashlib
import json
import os
import shutil
from contextlib import closing
from functools import partial

import apache_beam as beam
import fsspec
import psutil
import pytest

from photomill.components.convert.batch import Target
from photomill.components.convert.transforms import ConvertPhotos, WriteRows
from photomill.components.core.data.dataset import Buckets
from photomill.components.core.data.records import Checked, Record, RecordStore
from photomill.components.core.runtime.beam_jobs import beam_pipeline, reporting
from photomill.components.core.runtime.errors import InputError, PhotomillError
from photomill.components.core.runtime.process_pool import ProcessPool
from photomill.components.core.settings import BeamSettings
from photomill.components.core.sources.entry import Entry
from photomill.components.core.store import file_systems, locations, storage
from photomill.components.core.store.batches import CreateBatches
from tests import chain, rendezvous
from tests.components.work import Work
from tests.pictures import scene, write_classes


def test_records_hold_the_files_own_bytes(photos, work):
    report, shards = work.convert(photos), list(map(work.store.shard, work.store.shard_names()))
    files = [(file.parent.name, file.read_bytes()) for file in photos.glob("*/*")]
    assert len(shards) > 1
    expected = [(hashlib.sha256(data).hexdigest(), label, data) for label, data in files]
    assert sorted(chain.records_in(shards)) == sorted(expected)
    assert (report.images, report.new) == ({"accepted": 180, "rejected": 0}, 180)


def test_the_transforms_fit_into_a_pipeline_of_your_own(photos, work):
    files = [Entry(str(file), "red", size=file.stat().st_size) for file in photos.glob("red/*")]
    with beam_pipeline(BeamSettings()) as pipeline:
        batches = pipeline | beam.Create(files) | beam.BatchElements(20, 20)
        _ = batches | ConvertPhotos(Target(work.store, Buckets(10, 10, ()), 320)) | WriteRows(work.store)
    assert len(work.store.ids()) == 60


def test_a_jobs_size_does_not_grow_with_its_photos(tmp_path):
    def size(photos):
        pipeline, batch = beam.Pipeline(), [Entry(f"{number}.jpg", "red") for number in range(photos)]
        _ = pipeline | CreateBatches([batch], f"{tmp_path}/batches")
        return pipeline.to_runner_api().ByteSize()

    assert size(1000) < size(1) + 1000


def on_two_processes(work):
    """A local pipeline whose two batches go to a pool, as conversion's do."""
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


def test_rows_from_a_worker_that_outlived_its_run_do_not_count(photos, work):
    store = work.store
    identity = hashlib.sha256((photos / "red/0-0.jpg").read_bytes()).hexdigest()
    lost = Record(identity, "0-deleted.tfrecord", 0, 1, "red", 1, 1, 1, bytes(24), bytes(256))
    RecordStore(f"{store.location}/pending").add([lost], [Checked("key", identity)])
    assert work.convert(photos).new == 180
    assert storage.exists(store.shard(store.records()[identity].shard))


def test_each_unused_file_is_listed_with_its_reason(tmp_path, work):
    source = write_classes(tmp_path / "in")
    (source / "red/cut.jpg").write_bytes(scene(1)[:900])
    (source / "red/notes.txt").write_text("taken in May")
    (source / "red/gone.jpg").symlink_to("nowhere")
    with (source / "red/huge.jpg").open("wb") as huge:
        huge.truncate(2**40)
    shutil.copy(source / "red/0-0.jpg", source / "red/copy.jpg")
    shutil.copy(source / "red/0-1.jpg", source / "blue/both.jpg")
    report = work.convert(source)
    found = {locations.name(photo.source): (photo.status, photo.reason) for photo in work.index("convert")}
    assert found["cut.jpg"] == ("rejected", "the JPEG is truncated")
    assert found["gone.jpg"] == ("rejected", "the file is missing")
    assert "the limit is 256 MiB" in found["huge.jpg"][1]
    assert found["notes.txt"][0] == "skipped"
    assert found["copy.jpg"] == ("duplicate", f"it is a copy of {source}/red/0-0.jpg")
    assert found["both.jpg"] == ("conflict", f"the same photo is labelled red in {source}/red/0-1.jpg")
    assert report.images == {"accepted": 119, "rejected": 3, "skipped": 1, "duplicate": 1, "conflict": 2}
    assert report.new == 120


def test_too_many_rejects_fail_the_run_and_keep_its_work(tmp_path, work):
    source = write_classes(tmp_path / "in", 10)
    for number in range(2):
        (source / f"red/bad{number}.jpg").write_text("<html>")
    with pytest.raises(
        InputError, match=r"2 of 32 photos were rejected.*convert.max_rejected.*bad0.jpg: it is an HTML page"
    ):
        work.convert(source)
    report = work.convert(source, max_rejected=0.1)
    assert (report.images, report.new) == ({"accepted": 30, "rejected": 2}, 0)


def test_only_new_content_is_converted(tmp_path):
    source = write_classes(tmp_path / "in", 10)
    work = Work(source / "work")
    work.convert(source)
    (source / "red/0-0.jpg").rename(source / "blue/moved.jpg")
    (source / "red/added.jpg").write_bytes(scene(5))
    replaced = source / "red/0-1.jpg"
    before = replaced.stat()
    replaced.write_bytes(scene(6, (16, 16)).ljust(before.st_size, b"\0"))
    os.utime(replaced, ns=(before.st_atime_ns, before.st_mtime_ns))
    report = work.convert(source)
    assert (report.images, report.new) == ({"accepted": 31, "rejected": 0}, 2)


def test_a_label_cannot_become_a_formula(tmp_path, work):
    source = write_classes(tmp_path / "in", 1)
    (source / "red").rename(source / "=SUM(1,2)")
    (source / "blue").rename(source / "-1")
    work.convert(source)
    rows = chain.index({"index": f"{work.output('convert')}/index.csv"})
    assert {row["label"] for row in rows} == {"'=SUM(1,2)", "-1", "green"}


def test_a_store_that_only_the_calling_program_has(photos, work):
    storage.copy_folder(str(photos), "memory://photos/in")
    assert work.convert("memory://photos/in").images["accepted"] == 180


def test_options_that_only_the_calling_program_has_keep_a_store_in_its_process(monkeypatch):
    assert file_systems.is_open_to_children("https://host/photos")
    monkeypatch.setitem(fsspec.config.conf, "https", {"headers": {"Authorization": "secret"}})
    assert not file_systems.is_open_to_children("https://host/photos")
