"""Bins for sparse rows that are the same at any count of workers.

XGBoost's sketch of a column is exact while the column is short or has few values, and then it
does not matter who holds which rows. So only the other columns are summarised here, and their
values are rounded down to the edges of our bins. XGBoost then finds exactly those bins.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...job import Job
from ...shards.rows import Csr, Rows, Table
from ...util.hashing import hash64
from ..collective import allgather, merge_disjoint, sum_over_workers
from .bins import bin_points
from .summary import keys_of, values_of

Cells = NDArray[np.uint64]  # a column's number in the upper half, and a value's key in the lower
# Each call reads this worker's blocks again, each with its shard's number and its first row's.
Blocks = Callable[[], Iterator[tuple[int, int, Rows]]]

_SAMPLE_CELLS, _MAX_SAMPLE = 2**22, 65_536  # in all, and of one column
_STEP_CELLS = 2**20
_HALF, _SIGN = np.uint64(32), np.uint32(2**31)


@dataclass(frozen=True)
class Edges:
    is_rounded: NDArray[np.bool_]  # for each column
    cells: Cells  # the edges, with keys that ascend as the values do
    values: Table

    def round_down(self, features: Csr) -> None:
        """Replace each value of a rounded column with the edge at or below it, in place."""
        if not len(self.cells):
            return
        for start in range(0, len(features.data), _STEP_CELLS):
            wanted = start + np.flatnonzero(self.is_rounded[features.indices[start:][:_STEP_CELLS]])
            cells = _cells(features.indices[wanted], _ascending(features.data[wanted]))
            order = np.argsort(cells)  # a search in order stays in the processor's cache
            found = np.searchsorted(self.cells, cells[order], side="right") - 1
            features.data[wanted[order]] = self.values[found]


def find_edges(job: Job, blocks: Blocks, max_bin: int) -> Edges:
    """Choose bins for the columns whose sketch would be inexact. Every worker must call this."""
    counts = np.zeros(len(job.categories), np.int64)
    totals = np.zeros((len(job.train.shards), 2))  # the weight and the rows of each shard
    for shard, _, block in blocks():
        np.add.at(counts, block.features.indices, 1)
        totals[shard] += _weights(block).sum(), len(block)
    counts = sum_over_workers(counts)
    weight, rows = merge_disjoint(totals).sum(axis=0)
    # With weights, the sketch's sums depend on their order, and so would its choice among values.
    is_long = counts > (max_bin if job.weighted else 2 * max_bin)
    is_long &= np.array(job.categories) == 0
    is_rounded = np.zeros(len(counts), bool)
    cells, values = [np.empty(0, np.uint64)], [np.empty(0, np.float32)]
    if is_long.any():
        summary = _Summary(is_long, counts, max_bin)
        for shard, first_row, block in blocks():
            if job.drops_zero_weights:  # a row's place would depend on the dropped ones
                keys = _content_hashes(block)
            else:
                keys = hash64(shard, np.arange(first_row, first_row + len(block)))
            summary.add(block.features, _weights(block) / (weight / rows or 1), keys / 2.0**64)
        for column, sample, known in summary.merged():
            is_rounded[column] = True
            points = bin_points(sample, None, known, max_bin - 1)
            values.append(points)
            cells.append(_cells(np.array([column]), _ascending(points)))
    return Edges(is_rounded, np.concatenate(cells), np.concatenate(values))


class _Summary:
    """Collects the wanted columns' extremes, distinct values of lowest hash, and a sample."""

    def __init__(self, is_wanted: NDArray[np.bool_], counts: NDArray[np.int64], max_bin: int):
        self._is_wanted, self._max_bin = is_wanted, max_bin
        self._size = max(4 * max_bin, min(_SAMPLE_CELLS // int(is_wanted.sum()), _MAX_SAMPLE))
        self._rates = np.minimum(1, self._size / np.maximum(counts, 1))
        self._low = np.full(len(counts), np.inf, np.float32)
        self._high = -self._low
        self._sample = [np.empty(0, np.uint64)]
        self._distinct: Cells = np.empty(0, np.uint64)
        self._waiting: list[Cells] = []

    def add(
        self, features: Csr, weights: NDArray[np.floating], draws: NDArray[np.floating]
    ) -> None:
        """`weights` average 1, and `draws` are uniform in [0, 1). Both have one for each row."""
        wanted = self._is_wanted[features.indices]
        rows = np.repeat(np.arange(len(weights)), np.diff(features.indptr))[wanted]
        columns, values = features.indices[wanted], features.data[wanted] + np.float32(0)
        np.minimum.at(self._low, columns, values)
        np.maximum.at(self._high, columns, values)
        cells = _cells(columns, keys_of(values))
        copies = np.minimum(weights[rows] * self._rates[columns] + draws[rows], self._size)
        self._sample.append(np.repeat(cells, copies.astype(np.intp)))
        self._add_distinct(cells)

    def _add_distinct(self, cells: Cells) -> None:
        self._waiting.append(cells)
        if sum(map(len, self._waiting)) > max(_STEP_CELLS, len(self._distinct)):
            self._compact()

    def _compact(self) -> Cells:
        cells, limit = np.concatenate([self._distinct, *self._waiting]), 2 * self._max_bin
        cells.sort()
        cells = cells[np.append(True, cells[1:] != cells[:-1])[: len(cells)]]
        is_kept, columns = np.ones(len(cells), bool), cells >> _HALF
        is_kept[limit:] = columns[limit:] != columns[:-limit]
        kept: Cells = cells[is_kept]
        self._distinct, self._waiting = kept, []
        return kept

    def merged(self) -> Iterator[tuple[int, Table, Table]]:
        """Yield each column with more values than bins, its sample and its values. Collective."""
        for cells in allgather(self._compact()):
            self._add_distinct(cells)
        distinct = self._compact()
        counts = np.bincount((distinct >> _HALF).astype(np.intp), minlength=len(self._low))
        is_rich = counts > self._max_bin
        columns = np.flatnonzero(is_rich)
        extremes = np.stack(list(allgather(np.array([self._low[columns], self._high[columns]]))))
        lows, highs = extremes[:, 0].min(axis=0), extremes[:, 1].max(axis=0)
        own = np.concatenate([cells[is_rich[cells >> _HALF]] for cells in self._sample])
        self._sample = []
        sample = np.concatenate(list(allgather(own)))
        sample.sort()
        for column, low, high in zip(columns.tolist(), lows, highs, strict=True):
            known = np.append(_column(distinct, column), [low, high])
            yield column, _column(sample, column), known


def _weights(rows: Rows) -> NDArray[np.float64]:
    return rows.weight_or_ones.astype(np.float64)


def _content_hashes(rows: Rows) -> NDArray[np.uint64]:
    """A hash of each row's label, weight and features."""
    features, sums = rows.features, np.zeros(len(rows.features.data) + 1, np.uint64)
    np.cumsum(hash64(_cells(features.indices, keys_of(features.data))), out=sums[1:])
    labels = keys_of(rows.labels.T)
    return hash64(np.diff(sums[features.indptr]), *labels, keys_of(rows.weight_or_ones))


def _cells(columns: NDArray[np.integer], keys: NDArray[np.uint32]) -> Cells:
    return columns.astype(np.uint64) << _HALF | keys


def _column(cells: Cells, column: int) -> Table:
    start, end = np.searchsorted(cells, np.array([column, column + 1], np.uint64) << _HALF)
    return values_of(cells[start:end].astype(np.uint32))


def _ascending(values: Table) -> NDArray[np.uint32]:
    """Map floats to integers that sort in the same order."""
    bits = (values + np.float32(0)).view(np.uint32)  # adding makes -0 equal to 0
    return np.where(bits >= _SIGN, ~bits, bits | _SIGN)
