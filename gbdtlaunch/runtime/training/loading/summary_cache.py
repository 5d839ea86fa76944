"""The cached summaries of a job's training rows, which all of its workers use or none does."""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from ...cache import CacheEntry
from ...job import Job
from ..collective import sum_over_workers

T = TypeVar("T")


class CachedSummary(Generic[T]):
    """A dataclass of arrays that is the same at any count of workers. Making one is collective."""

    def __init__(self, job: Job, kind: type[T], *settings: object) -> None:
        """`settings` are all that the summary depends on, apart from the rows."""
        self._entry, self._found = None, None
        if job.cache:
            rows = job.dataset, job.train.shards, job.layout, job.drops_zero_weights
            self._entry = CacheEntry(job.cache, kind.__name__, rows, settings)
            fields = self._entry.load_fields()
            # Summarising is collective, and another job may store the entry between two reads.
            [lacking] = sum_over_workers(np.array([fields is None], np.int64))
            self._found = kind(**fields) if fields and not lacking else None

    @property
    def is_found(self) -> bool:
        return self._found is not None

    def or_else(self, summarise: Callable[[], T]) -> T:
        """The cached summary, or a new one, which is stored."""
        if self._found is not None:
            return self._found
        summary = summarise()
        if self._entry:
            self._entry.save_fields(vars(summary))
        return summary
