"""Conversion as Beam transforms: `CreateBatches | ConvertPhotos | WriteRows`.

A runner may repeat an element, so each batch gives the same files every time.
"""

from typing import Any

import apache_beam as beam

from ..core.data.records import RecordStore
from ..core.runtime.beam_jobs import reporting
from ..core.runtime.process_pool import ProcessPool
from ..core.sources.entry import Entry
from .batch import Rows, Target, convert_batch


class ConvertPhotos(beam.PTransform):
    """Batches of `Entry` in, `Rows` out. Each photo is checked, and each new one is written to a shard.

    A bad file does not fail the job: it becomes a row with its reason. The local runner's workers are threads, so
    they hand their batches on to the processes of `pool`.
    """

    def __init__(self, target: Target, pool: ProcessPool | None = None) -> None:
        super().__init__()
        self.target, self.pool = target, pool

    def expand(self, input_or_inputs: Any) -> Any:
        return input_or_inputs | beam.Map(reporting, _convert, self.target, self.pool)


class WriteRows(beam.PTransform):
    """Adds each batch's `Rows` to the tables of `store`."""

    def __init__(self, store: RecordStore) -> None:
        super().__init__()
        self.store = store

    def expand(self, input_or_inputs: Any) -> Any:
        return input_or_inputs | beam.Map(reporting, _write, self.store)


def _convert(batch: list[Entry], target: Target, pool: ProcessPool | None) -> Rows:
    return pool.call(convert_batch, batch, target) if pool else convert_batch(batch, target)


def _write(rows: Rows, store: RecordStore) -> None:
    store.add(rows.records, rows.files)
