"""The spool for sparse rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
import xgboost

from ...job import Job
from ...shards.layout import RowLayout
from ...shards.rows import CsrRows, Rows
from .sparse_bins import Edges, find_edges
from .spool import Place, Spool, max_bin
from .summary import MergedSummary
from .summary_cache import CachedSummary

_BLOCKS_PER_PAGE = 64  # in external memory


@dataclass(frozen=True)
class _Block:
    rows: int
    cells: int
    place: Place | None


class SparseSpool(Spool):
    """Stores each block as its rows' lengths, its indices, its values and its leading columns."""

    def __init__(self, file: IO[bytes], job: Job) -> None:
        super().__init__(file, job)
        self._edges: Edges | None = None
        self._blocks: list[_Block] = []
        self._blocks_read = 0

    @property
    def summarised_layout(self) -> RowLayout:
        """The features may number millions, so `find_edges` summarises only those that need it."""
        return replace(self._layout, features=0)

    def choose_bins(self, summary: MergedSummary) -> None:
        """A plain DMatrix takes no reference, so the values are rounded to our bins instead."""
        job = self._job
        if job.params["tree_method"] == "hist":
            cached = CachedSummary(job, Edges, job.categories, max_bin(job))
            self._edges = cached.or_else(
                lambda: find_edges(job, self._summarised_blocks, max_bin(job))
            )

    def reset(self) -> None:
        self._file.seek(0)
        self._blocks_read = 0

    def next(self, input_data: Callable[..., None]) -> bool:
        # XGBoost needs a first batch, even from a worker whose rows all had a weight of 0.
        if self._blocks_read >= max(1, len(self._blocks)):
            return False
        input_data(**self._next_arguments(_BLOCKS_PER_PAGE))
        return True

    def _write(self, rows: Rows, place: Place | None) -> None:
        features = rows.features
        for part in (np.diff(features.indptr), features.indices):
            self._file.write(part.astype(np.int32, copy=False).data)
        self._file.write(features.data.data)
        self._file.write(rows.table.data)
        self._blocks.append(_Block(len(rows), len(features.data), place))

    def _read(self, blocks: Sequence[_Block]) -> Rows:
        rows, cells = sum(each.rows for each in blocks), sum(each.cells for each in blocks)
        leading = np.empty((rows, self._layout.leading), np.float32)
        lengths, indices = np.empty(rows, np.int32), np.empty(cells, np.int32)
        values, row, cell = np.empty(cells, np.float32), 0, 0
        for block in blocks:
            by_row, by_cell = slice(row, row + block.rows), slice(cell, cell + block.cells)
            row, cell = by_row.stop, by_cell.stop
            for part in (lengths[by_row], indices[by_cell], values[by_cell], leading[by_row]):
                self._file.readinto(part.data)  # type: ignore[attr-defined]
        return CsrRows.of(self._layout, leading, np.append(0, np.cumsum(lengths)), indices, values)

    def _blank_rows(self, count: int) -> Rows:
        leading = np.zeros((count, self._layout.leading), np.float32)
        no_cells = np.zeros(count + 1, np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32)
        return CsrRows.of(self._layout, leading, *no_cells)

    def _build(self, reference: xgboost.DMatrix | None, options: dict[str, Any]) -> xgboost.DMatrix:
        """Build a plain DMatrix: a QuantileDMatrix searches a row for each feature to predict."""
        self.reset()
        if self._job.external_memory:
            return xgboost.DMatrix(self, **options)
        return xgboost.DMatrix(**self._next_arguments(len(self._blocks)), **options)

    def _summarised_blocks(self) -> Iterator[tuple[int, int, Rows]]:
        self.reset()
        for block in self._blocks:
            rows = self._read([block])
            if block.place:
                yield *block.place, rows

    def _next_arguments(self, blocks: int) -> dict[str, Any]:
        rows = self._read(self._blocks[self._blocks_read : self._blocks_read + blocks])
        self._blocks_read += blocks
        if self._edges:
            self._edges.round_down(rows.features)
        return self._arguments(rows)
