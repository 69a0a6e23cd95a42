"""Runs work as a Beam pipeline, on this machine or on a cluster."""

import json
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import accumulate
from typing import Any

from ..settings import BeamSettings
from ..store import storage
from ..store.digests import digest
from . import frameworks
from .errors import InputError, PhotomillError
from .parallel import cores
from .process_pool import ProcessPool
from .progress import bar

# A cluster's size is unknown, so work is cut into at least this many batches if each is still worth sending.
CLUSTER_BATCHES = 64
_FAILURE = "worker failed: "
# By name, because Beam pickles what it is given.
_pools: "dict[str, _Processes]" = {}


@contextmanager
def pipeline(settings: BeamSettings, local_workers: int = 1) -> Iterator[Any]:
    """A pipeline that runs, to its end, when the block closes."""
    beam = frameworks.beam()
    runner, flags = settings.runner, list(settings.options)
    if settings.is_local:
        # By name, DirectRunner first tries to download Prism. This is the engine that it falls back on.
        runner = beam.runners.portability.fn_api_runner.fn_runner.FnApiRunner()
        # Its in-memory workers run in parallel threads. Its other modes open ports on every interface.
        flags = [f"--direct_num_workers={local_workers}", *flags]
        logging.getLogger("apache_beam").setLevel(logging.CRITICAL)
    elif runner.lower().removesuffix("runner") == "dask":
        if not find_spec("distributed"):
            raise InputError("beam.runner=DaskRunner needs Dask. Install Photomill with its `dask` extra.")
        # Beam does not know this one by its short name.
        runner = "apache_beam.runners.dask.dask_runner.DaskRunner"
        if not any("partition" in flag for flag in flags):
            # Each element is a whole batch. By default, Dask would give the first 128 to one worker.
            flags.append("--dask_partition_size=1")
    try:
        job = beam.Pipeline(runner, beam.options.pipeline_options.PipelineOptions(flags))
    except ValueError as error:
        raise InputError(f"Beam refuses beam.runner={settings.runner} or its options: {error}") from None
    with job:
        yield job


def for_each_batch(
    work: "partial[Any]", batches: Sequence[Any], scratch: str, settings: BeamSettings, in_processes: bool = True
) -> None:
    """Call `work` on every batch, which is anything that JSON can hold.

    Runners may repeat a call, so `work` must give the same files each time. The batches travel through storage,
    because a job's description has a size limit on most clusters.
    """
    threads = min(2 * cores(), len(batches))
    if not (settings.is_local and in_processes) or min(cores(), len(batches)) == 1:
        return _run(work, batches, scratch, settings, threads)
    # Beam takes a second to start, which the processes spend on the first batches. Options could send those elsewhere.
    _pools[scratch] = _Processes(work, min(cores(), len(batches)), () if settings.options else batches[:threads])
    try:
        return _run(partial(_in_pool, scratch, work), batches, scratch, settings, threads)
    finally:
        _pools.pop(scratch).close()


class _Processes:
    """Beam's local workers are threads, so each hands its batches on to whichever process is free."""

    def __init__(self, work: "partial[Any]", size: int, first: Sequence[Any]) -> None:
        pool, threads = ProcessPool(size, work.func.__module__), ThreadPoolExecutor(size)
        self._call, self.close = partial(pool.call, work), pool.close
        self._begun = {digest(batch): threads.submit(self._call, batch) for batch in first}
        threads.shutdown(wait=False)

    def call(self, batch: Any) -> None:
        begun = self._begun.pop(digest(batch), None)
        return begun.result() if begun else self._call(batch)


def _in_pool(name: str, work: Callable[[Any], Any], batch: Any) -> None:
    # With `--direct_running_mode=multi_processing`, this already is a process of its own.
    return _pools[name].call(batch) if name in _pools else work(batch)


def _run(
    work: Callable[[Any], Any], batches: Sequence[Any], scratch: str, settings: BeamSettings, threads: int
) -> None:
    beam, plan = frameworks.beam(), f"{scratch}/plan"
    encoded = [json.dumps(batch).encode() for batch in batches]
    storage.write(plan, b"".join(encoded))
    spans = list(zip(accumulate(map(len, encoded), initial=0), map(len, encoded), strict=False))
    try:
        with pipeline(settings, threads) as job:
            _ = job | "Batches" >> beam.Create(spans) | "Work" >> beam.Map(_run_batch, work, plan)
    except Exception as error:
        # Runners wrap a worker's exception in text of their own.
        for line in reversed(str(error).splitlines()):
            if _FAILURE in line:
                raise PhotomillError(line.partition(_FAILURE)[2].partition(" [while running")[0]) from error
        raise
    storage.remove(plan)


def _run_batch(span: tuple[int, int], work: Callable[[Any], Any], plan: str) -> None:
    try:
        work(_batch_at(span, plan))
    except PhotomillError as error:
        raise PhotomillError(_FAILURE + str(error)) from error


def _batch_at(span: tuple[int, int], plan: str) -> Any:
    try:
        return json.loads(storage.read(plan, *span))
    except FileNotFoundError:
        raise PhotomillError(f"A Beam worker cannot see {plan}. Choose a workdir that all can reach.") from None


@contextmanager
def polled_progress(description: str, total: int, done: Callable[[], int]) -> Iterator[None]:
    """A progress bar fed from storage, since not every runner has metrics."""
    finished = threading.Event()

    def poll() -> None:
        with bar(description, total) as show:
            while not finished.wait(0.5):
                try:
                    show(done())
                except PhotomillError:
                    return

    poller = threading.Thread(target=poll, daemon=True)
    poller.start()
    try:
        yield
    finally:
        finished.set()
        poller.join()
