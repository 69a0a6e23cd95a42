"""Hands batches of work to a Beam pipeline."""

import json
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import apache_beam as beam

from ..runtime.beam_jobs import reporting
from ..runtime.errors import PhotomillError
from . import storage


def CreateBatches(batches: Sequence[Sequence[Any]], location: str) -> Any:
    """Like `beam.Create` for lists of named tuples, but through a file: clusters limit the size of a job.

    It is no `ptransform_fn`, since Beam would copy the arguments into the job.
    """
    encoded = [json.dumps(batch).encode() for batch in batches]
    storage.write(location, *encoded)
    lengths = list(map(len, encoded))
    spans = [(location, end - length, length) for end, length in zip(accumulate(lengths), lengths, strict=True)]
    return "CreateBatches" >> (beam.Create(spans) | beam.Map(reporting, _read_batch, type(batches[0][0])))


def _read_batch(span: tuple[str, int, int], row_type: type) -> list[Any]:
    try:
        return [row_type(*fields) for fields in json.loads(storage.read(*span))]
    except FileNotFoundError:
        raise PhotomillError(f"A Beam worker cannot see {span[0]}. Choose a workdir that all can reach.") from None
