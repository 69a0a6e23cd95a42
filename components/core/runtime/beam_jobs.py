"""Beam pipelines, on this machine or on a cluster."""

import logging
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner.fn_runner import FnApiRunner

from ..settings import BeamSettings
from .errors import InputError, PhotomillError

_FAILURE = "worker failed: "


@contextmanager
def beam_pipeline(settings: BeamSettings, local_workers: int = 1) -> Iterator[beam.Pipeline]:
    """A pipeline that runs, to its end, when the block closes."""
    runner, flags = settings.runner, list(settings.options)
    if settings.is_local:
        # By name, DirectRunner first tries to download Prism. This is the runner that it falls back on.
        runner = FnApiRunner()
        # FnApiRunner's in-memory workers run in parallel threads. Its other modes open ports on every interface.
        flags = [f"--direct_num_workers={local_workers}", *flags]
        logging.getLogger("apache_beam").setLevel(logging.CRITICAL)
    elif runner.lower().removesuffix("runner") == "dask":
        if not find_spec("distributed"):
            raise InputError("beam.runner=DaskRunner needs Dask. Install Photomill with its `dask` extra.")
        # Beam does not know Dask's runner by its short name.
        runner = "apache_beam.runners.dask.dask_runner.DaskRunner"
        if not any("partition" in flag for flag in flags):
            # Each element is a whole batch. By default, Dask would give the first 128 to one worker.
            flags.append("--dask_partition_size=1")
    elif "dataflow" in runner.lower() and "apache_beam.io.gcp" not in sys.modules:
        raise InputError("A local run has loaded Beam without Google Cloud. Import apache_beam before the first run.")
    try:
        pipeline = beam.Pipeline(runner, PipelineOptions(flags))
    except ValueError as error:
        raise InputError(f"Beam refuses beam.runner={settings.runner} or its options: {error}") from None
    try:
        with pipeline:
            yield pipeline
    except Exception as error:
        # Runners wrap a worker's exception in text of their own.
        if causes := re.findall(rf"{_FAILURE}(.*?)(?: \[while running.*)?$", str(error), re.MULTILINE):
            raise PhotomillError(causes[-1]) from error
        raise


def reporting(element: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """For `beam.Map`: calls `function`, so that a failure which the user can act on comes back as one line."""
    try:
        return function(element, *arguments)
    except (PhotomillError, OSError) as error:
        raise PhotomillError(f"{_FAILURE}{error}") from error
