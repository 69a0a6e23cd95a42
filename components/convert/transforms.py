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


@beam.ptransform_fn
def ConvertPhotos(batches: Any, target: Target, pool: ProcessPool | None = None) -> Any:
    """Batches of `Entry` in, `Rows` out. Each photo is checked, and each new one is written to a shard.

    A bad file does not fail the job: it becomes a row with its reason. The local runner's workers are threads, so
    they hand their batches on to the processes of `pool`.
    """
    return batches | beam.Map(reporting, _convert, target, pool)


@beam.ptransform_fn
def WriteRows(rows: Any, store: RecordStore) -> Any:
    """Adds each batch's `Rows` to the tables of `store`."""
    return rows | beam.Map(reporting, lambda batch: store.add(batch.records, batch.files))


def _convert(batch: list[Entry], target: Target, pool: ProcessPool | None) -> Rows:
    return pool.call(convert_batch, batch, target) if pool else convert_batch(batch, target)
