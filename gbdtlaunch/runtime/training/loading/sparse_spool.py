"""The spool of sparse rows, and the matrix that is made of them."""

from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

import numpy as np
import xgboost

from ...job import Job
from ...shards.reading import Table
from ...shards.sparse import Csr, SparseTable, csr
from .sparse_bins import Edges
from .spool import Spool

_BLOCKS_OF_A_PAGE = 64  # in external memory


class SparseSpool(Spool):
    """Each block's features are followed by its leading columns, which `append` takes."""

    def __init__(self, file: IO[bytes], job: Job) -> None:
        super().__init__(file, job)
        self.edges: Edges | None = None  # that values are rounded down to
        self._sizes: list[tuple[int, int]] = []  # the rows and the cells of each block
        self._places: list[tuple[int, int] | None] = []
        self._done = 0

    def add_features(self, features: Csr, place: tuple[int, int] | None = None) -> None:
        """`place` is the shard and first row of a block that this rank summarises."""
        self._places.append(place)
        for part in (np.diff(features.indptr), features.indices):
            self._file.write(part.astype(np.int32, copy=False).data)
        self._file.write(features.data.data)
        self._sizes.append((features.shape[0], len(features.data)))

    def _filler_rows(self, rows: int) -> Table:
        nothing = np.zeros(0, np.int32), np.zeros(0, np.float32)
        self.add_features(csr(np.zeros(rows + 1, np.int32), *nothing, len(self._job.categories)))
        return np.zeros((rows, self._job.leading), np.float32)

    def own_blocks(self) -> Iterator[tuple[int, int, SparseTable]]:
        """The blocks that this rank summarises, each after its shard's number and first row."""
        self.reset()
        for size, place in zip(self._sizes, self._places, strict=True):
            table = self._read_blocks([size])
            if place:
                yield *place, table

    def matrix(self, options: dict[str, Any]) -> xgboost.DMatrix:
        """A plain DMatrix. From a QuantileDMatrix, predicting searches a row for every feature."""
        self.reset()
        if self._job.external_memory:
            return xgboost.DMatrix(self, **options)
        return xgboost.DMatrix(**self._next_arguments(len(self._sizes)), **options)

    def reset(self) -> None:
        super().reset()
        self._done = 0

    def next(self, input_data: Callable[..., None]) -> bool:
        if self._done >= max(1, len(self._sizes)):  # see `Spool.next`
            return False
        input_data(**self._next_arguments(_BLOCKS_OF_A_PAGE))
        return True

    def _next_arguments(self, blocks: int) -> dict[str, Any]:
        table = self._read_blocks(self._sizes[self._done : self._done + blocks])
        self._done += blocks
        if self.edges:
            self.edges.round_down(table.features)
        return self.arguments(table.leading) | {"data": table.features}

    def _read_blocks(self, sizes: Sequence[tuple[int, int]]) -> SparseTable:
        rows, cells = sum(size[0] for size in sizes), sum(size[1] for size in sizes)
        leading = np.empty((rows, self._job.leading), np.float32)
        lengths, indices = np.empty(rows, np.int32), np.empty(cells, np.int32)
        values, row, cell = np.empty(cells, np.float32), 0, 0
        for block_rows, block_cells in sizes:
            by_row, by_cell = slice(row, row + block_rows), slice(cell, cell + block_cells)
            row, cell = by_row.stop, by_cell.stop
            for part in (lengths[by_row], indices[by_cell], values[by_cell], leading[by_row]):
                self._file.readinto(part.data)  # type: ignore[attr-defined]
        indptr = np.append(0, np.cumsum(lengths))
        return SparseTable(leading, csr(indptr, indices, values, len(self._job.categories)))
