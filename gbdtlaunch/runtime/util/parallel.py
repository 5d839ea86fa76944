"""A parallel `map` and `chain` for streams."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# One thread reads the input, and cannot feed more than this; more would only hold memory.
_MAX_THREADS = 16


def ordered_map(function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """Map on threads, in order, reading a few items ahead. `function` should release the GIL."""
    threads = min(threads, _MAX_THREADS)
    if threads == 1:
        yield from map(function, items)
        return
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def chain_ahead(streams: Iterable[Iterator[T]], threads: int) -> Iterator[T]:
    """Chain streams in order, while threads fetch the next item of each of the first few."""
    threads = min(threads, _MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:

        def fetch(stream: Iterator[T]) -> tuple[Iterator[T], Future[list[T]]]:
            return stream, pool.submit(lambda: list(islice(stream, 1)))

        later = map(fetch, streams)
        pending = deque(islice(later, threads))
        while pending:
            stream, future = pending.popleft()
            if fetched := future.result():
                pending.appendleft(fetch(stream))
                yield fetched.pop()
            else:
                pending.extend(islice(later, 1))
