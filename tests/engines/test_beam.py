"""Conversion and embedding on real Beam clusters, whose workers are other processes."""

import contextlib
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from photomill.components.core.store import formats
from tests import chain
from tests.engines.tools import jars_of, program, server

# Each worker logs which batches it took, and runs each one twice, as a runner may.
PRELOAD = """
import os
from photomill.components.core.runtime import beam_jobs
def twice(element, function, *arguments, once=beam_jobs.reporting):
    print("batch of", function.__name__, "in", os.getpid(), flush=True)
    once(element, function, *arguments)
    return once(element, function, *arguments)
def dask_setup(worker):
    beam_jobs.reporting = twice
"""


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("dask"), chain.free_port()
    (folder / "preload.py").write_text(PRELOAD)
    dask, loopback = [sys.executable, "-m", "dask"], ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]
    worker = [*dask, "worker", f"127.0.0.1:{port}", *loopback, "--no-dashboard", "--no-nanny", "--nthreads=1"]
    with contextlib.ExitStack() as stack:
        stack.enter_context(server([*dask, "scheduler", f"--port={port}", "--no-dashboard", *loopback], folder, "main"))
        for name in ("one", "two"):
            stack.enter_context(server([*worker, f"--preload={folder}/preload.py"], folder, name))
        chain.wait_for(lambda: all("Registered to" in (folder / f"{name}.log").read_text() for name in ("one", "two")))
        yield folder, ["beam.runner=DaskRunner", f"beam.options=[--dask_client_address=127.0.0.1:{port}]"]


def records_by_split(result):
    return {name: sorted(chain.records_in(files)) for name, files in chain.read_json(result["records"]).items()}


def embeddings(workdir):
    segments = [formats.read_arrays(str(file)) for file in Path(workdir).glob("embeddings/*/*.npz")]
    rows = {
        name: row
        for part in segments
        for name, row in zip(formats.unpack_ids(part["ids"]), part["features"], strict=True)
    }
    return np.stack([rows[name] for name in sorted(rows)])


def assert_same_as_local(photos, tiny, finished, workdir, settings):
    arguments = chain.arguments(photos, workdir, *tiny, *settings)
    (result, _), (local_workdir, local) = chain.result_of(chain.start("evaluate", *arguments, "--json")), finished
    assert chain.index(result) == chain.index(local)
    assert records_by_split(result) == records_by_split(local)
    np.testing.assert_allclose(embeddings(workdir), embeddings(local_workdir), rtol=1e-4, atol=1e-5)
    assert (result["accuracy"], result["embedded"]) == (local["accuracy"], 180)


@pytest.mark.slow
def test_dask_gives_what_a_local_run_gives(dask, photos, tiny, finished, tmp_path):
    folder, settings = dask
    assert_same_as_local(photos, tiny, finished, tmp_path, settings)
    for name in ("one", "two"):
        assert set(re.findall(r"batch of (\w+)", (folder / f"{name}.log").read_text())) >= {"_convert", "embed"}


def test_a_workers_error_comes_back_as_one_line(dask, photos, tmp_path):
    (tmp_path / "records/320").mkdir(parents=True)
    (tmp_path / "records/320/shards").touch()
    done = chain.cli("convert", *chain.arguments(photos, tmp_path, *dask[1]), code=1)
    assert re.fullmatch(r"Error: Cannot write .*/shards/\w+.tfrecord: .*\n", done.stderr)


def test_an_unknown_runner_is_bad_input(photos, tmp_path):
    done = chain.cli("convert", *chain.arguments(photos, tmp_path, "beam.runner=NoSuchRunner"), code=2)
    assert "beam.runner=NoSuchRunner" in done.stderr


@pytest.mark.slow
def test_flink_gives_what_a_local_run_gives(photos, tiny, finished, tmp_path):
    port = chain.free_port()
    (tmp_path / "hosts").write_text(f"127.0.0.1 localhost {os.uname().nodename}\n")
    command = [
        *(program("java"), f"-Djdk.net.hosts.file={tmp_path}/hosts", "-cp", f"{jars_of('flink')}/*"),
        *("org.apache.beam.runners.flink.FlinkJobServerDriver", "--job-host=localhost", f"--job-port={port}"),
        *("--artifact-port=0", "--expansion-port=0", f"--artifacts-dir={tmp_path}/artifacts"),
    ]
    options = f"[--job_endpoint=localhost:{port}, --environment_type=LOOPBACK, --parallelism=2]"
    with server(command, tmp_path, "flink"):
        chain.wait_for(lambda: chain.is_listening(port), 60)
        assert_same_as_local(
            photos, tiny, finished, tmp_path / "work", ["beam.runner=PortableRunner", f"beam.options={options}"]
        )
    assert "switched from RUNNING to FINISHED" in (tmp_path / "flink.log").read_text()
