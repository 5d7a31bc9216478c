"""Process a stream of items in background threads, keeping their order and buffering only a few."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Output = TypeVar("Output")
THREADS = 2  # more would only wait for the GIL
PREFETCHED = 4  # enough to even out a video's key frames


def prefetch(items: Iterable[Item]) -> Iterator[Item]:
    """Prefetch the next few items in another thread while the current one is used. No item may be None."""
    source = iter(items)
    with ThreadPoolExecutor(1) as pool:
        pending = deque(pool.submit(next, source, None) for _ in range(PREFETCHED))
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, source, None))
            yield item


def parallel_map(work: Callable[[Item], Output], items: Iterable[Item]) -> Iterator[Output]:
    """Like `map`, for a function whose calls may run concurrently."""
    pending: deque[Future[Output]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
