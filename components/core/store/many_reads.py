"""Reads many small files, or parts of files, with enough requests in flight to hide a store's latency."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..runtime.parallel import REQUESTS, chunks, map_ahead
from . import file_systems, locations, storage


class Span(NamedTuple):
    location: str
    offset: int = 0
    length: int | None = None
    """None for a whole file."""


def read_many(spans: Sequence[Span]) -> Iterator[bytes | None]:
    """In order, with None for a file that is absent."""
    if all(locations.is_local(span.location) for span in spans):
        return map(_read, spans)
    stores = {file_systems.open_store(span.location)[0] for span in spans}
    if len(stores) > 1 or not next(iter(stores)).async_impl:
        return map_ahead(_read, spans, REQUESTS, ahead=len(spans))
    # A thread per request would cost more than checking the photo does.
    groups = map_ahead(_read_together, chunks(spans, REQUESTS // 2), 4, ahead=len(spans))
    return (data for group in groups for data in group)


def _read_together(spans: Sequence[Span]) -> list[bytes | None]:
    stores, paths = zip(*(file_systems.open_store(span.location) for span in spans), strict=True)
    ranges = [(None, None) if length is None else (offset, offset + length) for _, offset, length in spans]
    answers = stores[0].cat_ranges(list(paths), *map(list, zip(*ranges, strict=True)), on_error="return")
    # A failure is tried again alone, which tells an absent file from an outage.
    failed = [at for at, answer in enumerate(answers) if isinstance(answer, BaseException)]
    for at, data in zip(failed, map_ahead(_read, (spans[at] for at in failed)), strict=True):
        answers[at] = data
    return answers


def _read(span: Span) -> bytes | None:
    return storage.read_if_there(*span)
