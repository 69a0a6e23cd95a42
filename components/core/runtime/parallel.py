"""Thread helpers. Decoding and I/O release the GIL, so threads are enough."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

# Enough requests in flight to hide an object store's latency.
REQUESTS = 64
_CORES = "PHOTOMILL_CORES"


def cores() -> int:
    if _CORES in os.environ:
        return int(os.environ[_CORES])
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_limits(cores: int) -> dict[str, str]:
    """Variables for a process that has only a part of its machine, and would otherwise count all the cores."""
    return dict.fromkeys((_CORES, "TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS"), str(cores))


def map_ahead[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int = REQUESTS, ahead: int | None = None
) -> Iterator[Result]:
    """`map` on threads, in order, holding at most `ahead` results that the caller has not taken yet."""
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > (ahead or threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def chunks[Item](items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
