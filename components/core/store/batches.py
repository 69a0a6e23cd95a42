"""Hands batches of work to a Beam pipeline."""

import json
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import apache_beam as beam

from ..runtime.beam_jobs import reporting
from ..runtime.errors import PhotomillError
from . import storage


class CreateBatches(beam.PTransform):
    """Like `beam.Create` for lists of named tuples, but through the file `location`.

    Most clusters limit the size of a job's description, where `beam.Create` would put them.
    """

    def __init__(self, batches: Sequence[Sequence[Any]], location: str) -> None:
        super().__init__()
        encoded = [json.dumps(batch).encode() for batch in batches]
        storage.write(location, *encoded)
        lengths = list(map(len, encoded))
        self.spans = [(location, end - size, size) for end, size in zip(accumulate(lengths), lengths, strict=True)]
        self.row_type = type(batches[0][0])

    def expand(self, input_or_inputs: Any) -> Any:
        return input_or_inputs | beam.Create(self.spans) | beam.Map(reporting, _read_batch, self.row_type)


def _read_batch(span: tuple[str, int, int], row_type: type) -> list[Any]:
    try:
        return [row_type(*fields) for fields in json.loads(storage.read(*span))]
    except FileNotFoundError:
        raise PhotomillError(f"A Beam worker cannot see {span[0]}. Choose a workdir that all can reach.") from None
