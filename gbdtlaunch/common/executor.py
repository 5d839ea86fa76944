"""The executor that runs the tasks of sharding and predicting, and its local implementation."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from ..runtime.util.files import reuse_freed_memory
from .console import progress
from .machine import cores, on_all_cores

T = TypeVar("T")
R = TypeVar("R")


class ObjectStore(Protocol):
    """The part of `Storage` that tasks use."""

    @property
    def threads(self) -> int: ...

    def put(self, name: str, path: Path) -> None: ...

    def download(self, name: str, path: Path) -> None: ...

    def read_range(self, name: str, start: int, length: int, stamp: str | None = None) -> bytes: ...


Shared = Path | ObjectStore


class Executor(Protocol):
    """Runs tasks.

    On a cluster, functions, items and results are pickled, and a task may run twice.
    """

    @property
    def is_local(self) -> bool:
        """Whether tasks run in this process, so that a large result costs nothing to return."""

    @property
    def scratch(self) -> Path:
        """A folder for this process's temporary files."""

    @property
    def shared(self) -> Shared:
        """A place for the tasks' temporary files, which every task can reach."""

    def map(self, function: Callable[[T], R], items: Sequence[T], description: str) -> Iterator[R]:
        """Yield the results in the order of the items, and show a progress bar."""

    def map_runs(
        self, function: Callable[[Sequence[T]], R], items: Sequence[T], description: str
    ) -> Iterator[tuple[Sequence[T], R]]:
        """Apply `function` to runs of consecutive items, and yield each run with its result.

        The executor chooses how long the runs are.
        """

    def map_async(
        self, function: Callable[[T], R], items: Sequence[T]
    ) -> AbstractContextManager[Callable[[], list[R]]]:
        """Map in the background during the block. The yielded function waits for the results."""


@dataclass(frozen=True)
class Threads:
    """Runs tasks on this machine's cores, only a few results ahead of the consumer."""

    scratch: Path
    is_local = True

    @property
    def shared(self) -> Path:
        return self.scratch

    def map(self, function: Callable[[T], R], items: Sequence[T], description: str) -> Iterator[R]:
        reuse_freed_memory()
        with progress(description, len(items)) as bar:
            for done, result in enumerate(on_all_cores(function, items), 1):
                yield result
                bar(done)  # only now, as a result may be a generator that has yet to do its work

    def map_runs(
        self, function: Callable[[Sequence[T]], R], items: Sequence[T], description: str
    ) -> Iterator[tuple[Sequence[T], R]]:
        runs: list[Sequence[T]] = [[item] for item in items]
        return zip(runs, self.map(function, runs, description), strict=True)

    @contextmanager
    def map_async(
        self, function: Callable[[T], R], items: Sequence[T]
    ) -> Iterator[Callable[[], list[R]]]:
        pool = ThreadPoolExecutor(max(1, cores() // 2))
        try:
            futures = [pool.submit(function, item) for item in items]
            yield lambda: [future.result() for future in futures]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
