"""Parsed rows, kept on disk: XGBoost reads its input three times, and we parse it once."""

import tempfile
from collections.abc import Callable
from typing import IO, Any

import numpy as np
import xgboost

from ...job import Job
from ...run_directory import RunDirectory
from ...shards.reading import Table
from .group_weights import balance_group_weights

_BATCH_CELLS = 2**19
# In external memory each batch becomes a page, and every tree level visits every page.
_PAGE_CELLS = 2**22


def feature_types(job: Job) -> list[str] | None:
    return ["c" if count else "q" for count in job.categories] if any(job.categories) else None


class Spool(xgboost.DataIter):
    def __init__(self, file: IO[bytes], job: Job) -> None:
        cache = None
        if job.external_memory:
            (scratch := RunDirectory(job.storage).scratch).mkdir(exist_ok=True)
            cache = f"{tempfile.mkdtemp(dir=scratch)}/pages"
        super().__init__(cache_prefix=cache, release_data=True, on_host=False)
        self._batch_rows = max(1, (_PAGE_CELLS if cache else _BATCH_CELLS) // job.columns)
        self._file, self._job, self._columns = file, job, job.columns
        self._group_starts: list[Any] = []
        self._group_weights: list[Any] = []
        self._last_group = -1.0
        self._is_at_start = True
        self.rows = 0

    def append(self, table: Table, starts_shard: bool) -> None:
        if self._job.grouped:
            groups = table[:, self._job.leading - 1]
            starts = np.flatnonzero(
                np.diff(groups, prepend=-1 if starts_shard else self._last_group)
            )
            self._group_starts.append(self.rows + starts)
            self._group_weights.append(table[starts, 1])
            self._last_group = groups[-1]
        self._file.write(table.data)
        self.rows += len(table)

    def balance_groups(self) -> int:
        """Collective, after the last `append`. Returns how many filler rows it has added."""
        if not (self._job.grouped and self._job.weighted):
            return 0
        own = np.concatenate([np.zeros(0, np.float32), *self._group_weights])
        weights, fillers = balance_group_weights(own)
        self._group_weights = [weights]
        if len(fillers):
            table = self._filler_rows(len(fillers))
            table[:, 1], table[:, self._job.leading - 1] = fillers, np.arange(len(fillers)) % 2
            self.append(table, starts_shard=True)
        return len(fillers)

    def _filler_rows(self, rows: int) -> Table:
        """Their features are missing, so that they add no bin."""
        table = np.zeros((rows, self._columns), np.float32)
        table[:, self._job.leading :] = np.nan
        return table

    def arguments(self, table: Table) -> dict[str, Any]:
        """DMatrix's keyword arguments for a table. Groups are set later, as batches split them."""
        job = self._job
        return {
            "data": table[:, job.leading :],
            "label": table[:, 0],
            "weight": table[:, 1] if job.weighted and not job.grouped else None,
            "base_margin": table[:, 1 + job.weighted] if job.has_offset else None,
            "feature_types": feature_types(job),
        }

    def set_groups(self, matrix: xgboost.DMatrix) -> None:
        if self._job.grouped and self.rows:
            sizes = np.diff(np.concatenate(self._group_starts), append=self.rows)
            weights = np.concatenate(self._group_weights) if self._job.weighted else None
            matrix.set_info(group=sizes, weight=weights)

    def reset(self) -> None:
        self._file.seek(0)
        self._is_at_start = True

    def next(self, input_data: Callable[..., None]) -> bool:
        table = self._read(self._batch_rows)
        # XGBoost needs a first batch, even from a worker whose rows all had a weight of 0.
        is_batch, self._is_at_start = len(table) > 0 or self._is_at_start, False
        if is_batch:
            input_data(**self.arguments(table))
        return is_batch

    def read_all(self) -> Table:
        self.reset()
        return self._read(self.rows)

    def _read(self, rows: int) -> Table:
        content = self._file.read(4 * rows * self._columns)
        return np.frombuffer(content, np.float32).reshape(-1, self._columns)
