"""A sample for weighted quantiles, by priority sampling (Duffield, Lund and Thorup, 2007).

A uniform sample misses the few rows that hold most of a heavy-tailed weight. Here a row's
priority is its weight divided by a uniform number, and the highest priorities are kept. The
number is a hash of the row's content, so neither workers nor shards affect the sample.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...shards.layout import RowLayout
from ...shards.rows import Rows, Table
from ...util.hashing import hash64
from ..collective import allgather

Weights = NDArray[np.float64]


def weighted_quantiles(values: Table, weights: Weights, shares: ArrayLike) -> Table:
    """For each share in [0, 1), the value at which the cumulative weight passes it."""
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    places = np.searchsorted(cumulative[:-1], np.multiply(shares, cumulative[-1]), side="right")
    quantiles: Table = np.take(values[order], places)
    return quantiles


class WeightedSample:
    """Keeps the `size` distinct rows of highest priority, from tables of one layout."""

    def __init__(self, size: int, layout: RowLayout) -> None:
        self._size, self._layout = size, layout
        self._multipliers = hash64(np.arange(layout.width)) | np.uint64(1)
        # The hash covers label, weight and features. A group's number would depend on the shards.
        unhashed = [layout.column(role) for role in layout.roles if role in ("offset", "group")]
        self._multipliers[unhashed] = 0
        self._tables = [np.empty((0, layout.width), np.float32)]
        self._copies = [np.empty(0)]  # of each row: equal rows are kept once, and counted
        self._cutoff = 0.0  # no row of lower priority can be in the sample

    def add(self, table: Table, copies: Weights | None = None) -> None:
        wanted = self._priorities(table, self._hashes(table)) >= self._cutoff
        self._tables.append(table[wanted])
        self._copies.append(np.ones(wanted.sum()) if copies is None else copies[wanted])
        if sum(map(len, self._tables)) > 1.5 * self._size:
            self._prune()

    def merged(self) -> tuple[Table, Weights]:
        """All workers' sampled rows, and the weight that each stands for. A collective call."""
        table, copies, priorities = self._prune()
        # Agreeing on the cutoff first spares sending rows that would be dropped.
        highest = np.empty(0)
        for theirs in allgather(priorities):
            highest = np.union1d(highest, theirs)[-self._size :]
        if not len(highest):  # every row had a weight of 0
            raise ValueError("no training row has a weight above 0; check the column of weights")
        wanted = priorities >= highest[0]
        self._tables, self._copies = [], []
        parts = zip(allgather(table[wanted]), allgather(copies[wanted]), strict=True)
        for part in parts:
            self.add(*part)
        table, copies, _ = self._prune()

        # A row lighter than the cutoff is weighted up to it, to represent the rows left out.
        # Its copies are capped for that, or one very frequent row would dominate the sample.
        weights = self._weights(table).astype(np.float64)
        usual_copies = np.minimum(copies, np.quantile(copies, 0.99))
        return table, np.maximum(copies * weights, usual_copies * self._cutoff)

    def _hashes(self, table: Table) -> NDArray[np.uint64]:
        return hash64(table.view(np.uint32) @ self._multipliers)

    def _weights(self, table: Table) -> Table:
        return Rows(self._layout, table).weight_or_ones

    def _priorities(self, table: Table, hashes: NDArray[np.uint64]) -> Weights:
        return self._weights(table) / ((hashes + 1.0) / 2.0**64)

    def _prune(self) -> tuple[Table, Weights, Weights]:
        """Keep the distinct rows of highest priority. Return them, their copies and priorities."""
        table = np.vstack(self._tables)
        hashes, first, inverse = np.unique(
            self._hashes(table), return_index=True, return_inverse=True
        )
        copies = np.bincount(inverse, np.concatenate(self._copies)).astype(np.float64)
        priorities = self._priorities(table[first], hashes)
        kept = np.argsort(-priorities, kind="stable")[: self._size]
        if len(kept) == self._size:
            self._cutoff = priorities[kept[-1]]
        self._tables, self._copies = [table[first[kept]]], [copies[kept]]
        return self._tables[0], self._copies[0], priorities[kept]
