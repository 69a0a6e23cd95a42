"""Object stores and URLs, on real servers on loopback."""

import http.server
import shutil
import subprocess
import sys
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from photomill.components.core.runtime.errors import PhotomillError
from photomill.components.core.serving.versions import VERSION_FILE, Serving
from photomill.components.core.store import file_systems, locks, storage
from tests import chain
from tests.pictures import write_classes


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    port = chain.free_port()
    command = [
        sys.executable,
        "-m",
        "gcp_storage_emulator",
        "start",
        "-H",
        "127.0.0.1",
        "--port",
        str(port),
        "-q",
        "-M",
        "--default-bucket",
        "test",
    ]
    with subprocess.Popen(command, cwd=tmp_path_factory.mktemp("gcs")) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
        try:
            chain.wait_for(lambda: chain.is_listening(port))
            yield
        finally:
            server.kill()


@pytest.fixture
def bucket(emulator):
    return f"gs://test/{uuid.uuid4().hex}"


def test_the_whole_chain_runs_on_gcs(photos, tiny, finished, bucket):
    for file in photos.glob("*/*"):
        name = file.name.replace("0-1", "é [1], #?")
        storage.write(f"{bucket}/in/2026-03-01/{file.parent.name}/{name}", file.read_bytes())
    # What a publisher that was killed leaves behind.
    storage.write(f"{bucket}/serving/1/{VERSION_FILE}", b"{}")
    storage.write(f"{bucket}/serving/1/stale", b"")
    assert Serving(f"{bucket}/serving").served() is None

    words = [
        "run",
        *chain.arguments(f"{bucket}/in/{{date}}", f"{bucket}/work", *tiny, f"serving_dir={bucket}/serving"),
        "--json",
    ]
    result, _ = chain.result_of(chain.start(*words))
    # A server that has given up on 1 would never load it.
    assert (result["published"], result["version"], storage.children(f"{bucket}/serving/1")) == (True, 2, [])
    assert all(result[key] == finished[1][key] for key in ("images", "splits", "accuracy"))
    assert b"Published as version 2" in storage.read(result["report"])
    assert len(chain.result_of(chain.start(*words))[0]["reused"]) == 7
    assert (
        " blue " in chain.cli("predict", f"{bucket}/in/2026-03-01/blue/0-0.jpg", "--model", f"{bucket}/serving").stdout
    )
    assert (
        "Removed 0 runs"
        in chain.cli("clean", "--workdir", f"{bucket}/work", f"--set=serving_dir={bucket}/serving").stdout
    )


def test_folders_listed_side_by_side_give_the_same_files(bucket):
    names = ["top.jpg", "rose/1.jpg", "roses/1.jpg", "roses/may/2.jpg", "é [1], #?*/3.jpg", "rose.jpg"]
    for name in [*(f"in/{name}" for name in names), "in-too/4.jpg"]:
        storage.write(f"{bucket}/{name}", b"x")
    found = storage.walk(f"{bucket}/in", side_by_side=True)
    assert [file.location for file in found] == sorted(f"{bucket}/in/{name}" for name in names)
    assert found == storage.walk(f"{bucket}/in")


def test_a_lease_excludes_others_and_a_dead_holder_is_passed(bucket, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 3)
    storage.write(f"{bucket}/lock/exclusive-dead", b"0")
    storage.write(f"{bucket}/counter", b"0")

    def increment(_):
        with locks.lock(f"{bucket}/lock"):
            value = int(storage.read(f"{bucket}/counter"))
            time.sleep(4 if value == 0 else 0.1)
            storage.write(f"{bucket}/counter", b"%d" % (value + 1))

    list(ThreadPoolExecutor(4).map(increment, range(4)))
    assert storage.read(f"{bucket}/counter") == b"4"
    with locks.lock(f"{bucket}/lock", shared=True), locks.lock(f"{bucket}/lock", shared=True):
        assert len(storage.children(f"{bucket}/lock")) == 2


def take_over(folder):
    """What a rival does once a holder has been silent for a whole lease."""
    for ticket in storage.children(folder):
        storage.remove(f"{folder}/{ticket}")
    storage.write(f"{folder}/exclusive-rival", b"0")


def after_writing(monkeypatch, part, action):
    """Calls `action` once, after the first write to a location with `part` in it."""
    write, pending = storage.write, [action]

    def watched(location, *pieces):
        write(location, *pieces)
        if part in location and pending:
            pending.pop()()

    monkeypatch.setattr(storage, "write", watched)


def test_a_converter_that_has_lost_its_lease_commits_and_deletes_nothing(tmp_path, bucket, monkeypatch):
    store = f"{bucket}/work/records/320"

    def rival_begins():
        take_over(f"{store}/lock")
        storage.write(f"{store}/pending/rivals-rows", b"0")

    after_writing(monkeypatch, "/shards/", rival_begins)
    with pytest.raises(PhotomillError, match=f"lost the lock {store}/lock"):
        chain.run(write_classes(tmp_path, 3), f"{bucket}/work", until="convert")
    assert (storage.children(f"{store}/photos"), storage.exists(f"{store}/pending/rivals-rows")) == ([], True)


def test_a_publisher_that_has_lost_its_lease_writes_no_version(photos, workdir, tiny, bucket, monkeypatch):
    after_writing(monkeypatch, "model_card.md", lambda: take_over(f"{bucket}/.photomill/lock"))
    with pytest.raises(PhotomillError, match="lost the lock"):
        chain.run(photos, workdir, *tiny, f"serving_dir={bucket}")
    assert storage.children(bucket) == [".photomill"]


def test_a_version_that_fails_halfway_is_removed_and_its_number_is_not_used_again(photos, workdir, tiny, bucket):
    store, seen = file_systems.open_store(bucket)[0], []

    def failing_at_the_graph(name):
        real = getattr(store, name)

        def call(*arguments, **options):
            if any(str(argument).endswith("/1/saved_model.pb") for argument in arguments[:2]):
                seen.extend(storage.children(f"{bucket}/1"))
                raise PermissionError
            return real(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("pipe_file", "cp_file"):
            patch.setattr(store, name, failing_at_the_graph(name))
        with pytest.raises(PhotomillError, match=r"saved_model\.pb"):
            chain.run(photos, workdir, *tiny, f"serving_dir={bucket}")
    assert "variables" in seen
    assert storage.children(bucket) == [".photomill"]
    assert chain.run(photos, workdir, *tiny, f"serving_dir={bucket}")["version"] == 2


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256

    def fault(self, method, path, attempt):
        return None


class Handler(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        self.server.attempts[self.command, self.path] += 1
        if status := self.server.fault(self.command, self.path, self.server.attempts[self.command, self.path]):
            return self.send_error(status)
        return super().send_head()

    def log_message(self, *_):
        pass


@pytest.fixture
def web(photos, tmp_path):
    root = shutil.copytree(photos, tmp_path / "www")
    (root / "list.csv").write_text(
        "".join(f"{file.relative_to(root)},{file.parent.name}\n" for file in root.glob("*/*"))
    )
    shutil.make_archive(root / "photos", "gztar", photos.parent, photos.name)
    with Server(("127.0.0.1", 0), partial(Handler, directory=root)) as server:
        server.attempts, server.url = Counter(), f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_an_archive_by_url_is_downloaded_once(web, tiny, finished, workdir):
    result = chain.run(f"{web.url}/photos.tar.gz", workdir, *tiny, "export.filename_signature=true")
    assert (result["splits"], result["accuracy"]) == (finished[1]["splits"], finished[1]["accuracy"])
    chain.run(f"{web.url}/photos.tar.gz", workdir, *tiny, until="split")
    assert web.attempts["GET", "/photos.tar.gz"] == 1


def test_passing_errors_are_retried_and_reads_overlap(web, tmp_path):
    crowd = threading.Barrier(8, timeout=60)

    def fault(method, path, attempt):
        if method == "GET" and path.startswith("/blue/0-1") and path[9] in "01234567" and attempt == 1:
            crowd.wait()
        return 503 if method == "GET" and path.endswith("5.jpg") and attempt < 3 else None

    web.fault = fault
    assert chain.run(f"{web.url}/list.csv", tmp_path / "work", until="convert")["images"] == {
        "accepted": 180,
        "rejected": 0,
        "new": 180,
    }
    assert not crowd.broken


@pytest.mark.parametrize(("status", "methods"), [(403, ["GET", "HEAD"]), (403, ["GET"]), (503, ["GET"])])
def test_an_outage_or_a_denied_read_fails_the_step_and_blames_no_photo(web, tmp_path, status, methods):
    web.fault = lambda method, path, attempt: status if method in methods and path == "/red/0-7.jpg" else None
    with pytest.raises(PhotomillError, match=f"Cannot read {web.url}/red/0-7.jpg: {status}") as failure:
        chain.run(f"{web.url}/list.csv", tmp_path / "work", until="convert")
    assert failure.value.exit_code == 1
    del web.fault
    assert chain.run(f"{web.url}/list.csv", tmp_path / "work", until="convert")["images"]["accepted"] == 180
