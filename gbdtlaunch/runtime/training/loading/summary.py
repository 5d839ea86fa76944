"""Summarise the training rows, so that all workers choose the same bins and intercept.

The summary does not depend on the number of workers, or on which of them read which shard.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...shards.layout import RowLayout
from ...shards.rows import Rows, Table
from ...util.hashing import hash64
from ..collective import allgather, sum_over_workers
from .weighted_sample import WeightedSample, Weights

_SAMPLE_CELLS = 2**21
_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 4096, 65_536

Keys = NDArray[np.uint32]

# A float's key is an invertible hash of its bits, under which NaN comes last.
_NAN_BITS, _NO_VALUE, _SCRAMBLE = 0x7FC00000, 0xFFFFFFFF, 0x9E3779B1
_UNSCRAMBLE = pow(_SCRAMBLE, -1, 2**32)


def keys_of(values: Table) -> Keys:
    keys = np.add(values, 0.0, order="C").view(np.uint32)  # adding makes -0 equal to 0
    keys -= _NAN_BITS
    keys *= _SCRAMBLE
    keys -= 1
    return keys


def values_of(keys: Keys) -> Table:
    return ((keys + 1) * _UNSCRAMBLE + _NAN_BITS).view(np.float32)


def _lowest_distinct(keys: Keys, limit: int) -> Keys:
    """The lowest distinct keys of each row. Overwrites `keys`."""
    keys.sort(axis=1)
    keys[:, 1:] |= (keys[:, 1:] == keys[:, :-1]) * np.uint32(_NO_VALUE)
    keys.sort(axis=1)
    return keys[:, :limit].copy()


@dataclass(frozen=True)
class MergedSummary:
    labels: Table  # of the sampled rows, as `Rows.label` has them
    sample: Table  # their features
    weights: Weights | None  # their sampling weights, if the data is weighted
    values: Table  # for each feature, its extremes and distinct values, with NaN as filler
    label_means: NDArray[np.float64]  # by weight: the share of each class, or each target's mean
    rows: int
    weight: float  # of all the rows
    uppers: Table | None = None  # the upper bounds of the sampled rows' labels, if they have any


class Summary:
    """Collects a seeded sample of the rows, and each feature's extremes and distinct values.

    Weighted rows are sampled by weight. If a feature has more than `distinct` values, those of
    lowest hash are kept, so a rare value is as likely to be kept as a common one.
    """

    def __init__(
        self, rows: int, layout: RowLayout, classes: int, distinct: int, weighted: bool = False
    ) -> None:
        """`rows` counts those of all workers. A `layout` without features summarises the labels."""
        self.settings = rows, layout, classes, distinct, weighted
        wanted = min(max(_SAMPLE_CELLS // layout.width, _MIN_SAMPLE_ROWS), _MAX_SAMPLE_ROWS)
        self._sampled_below = wanted / rows * 2.0**64
        self._layout, self._classes, self._distinct = layout, classes, distinct
        self._by_weight = WeightedSample(wanted, layout) if weighted else None
        self._samples = [np.empty((0, layout.width), np.float32)]
        self._keys = np.full((layout.features, distinct), _NO_VALUE, np.uint32)
        self._candidates: list[Keys] = []
        self._extremes = np.full((2, layout.features), np.nan, np.float32)
        self._rows, self._means = 0, classes or layout.targets
        self._label_totals: dict[int, NDArray[np.float64]] = {}

    def add(self, rows: Rows, shard: int, first_row: int) -> None:
        """Only the columns that are stored densely are summarised."""
        rows = Rows(self._layout, rows.table)
        if self._by_weight:
            self._by_weight.add(rows.table)
        else:
            drawn = hash64(shard, np.arange(first_row, first_row + len(rows)))
            self._samples.append(rows.table[drawn < self._sampled_below])
        by_column = np.ascontiguousarray(rows.features.T)
        self._add_extremes(by_column)
        self._add_keys(keys_of(by_column))
        labels = np.ascontiguousarray(rows.labels.T, np.float64)
        weights = rows.weight_or_ones.astype(np.float64) if self._by_weight else np.ones(len(rows))
        totals = self._label_totals.setdefault(shard, np.zeros(self._means + 1))
        if self._classes:
            totals[:-1] += np.bincount(labels[0].astype(np.intp), weights, self._classes)
        else:
            totals[:-1] += [(each * weights).sum() for each in labels]
        totals[-1] += weights.sum()
        self._rows += len(rows)

    def _add_extremes(self, by_column: Table) -> None:
        low, high = self._extremes
        np.fmin(low, np.fmin.reduce(by_column, axis=1), out=low)
        np.fmax(high, np.fmax.reduce(by_column, axis=1), out=high)

    def _add_keys(self, keys: Keys) -> None:
        wanted = (keys < self._keys[:, -1:]).any(axis=0)
        if wanted.any():
            self._candidates.append(keys if wanted.all() else keys.compress(wanted, axis=1))
        # Sorting the kept keys again pays only for several times as many new ones.
        if sum(part.shape[1] for part in self._candidates) >= 3 * self._distinct:
            self._compact_keys()

    def _compact_keys(self) -> Keys:
        self._keys = _lowest_distinct(np.hstack([self._keys, *self._candidates]), self._distinct)
        self._candidates = []
        return self._keys

    def merged(self) -> MergedSummary:
        """The summary of all the workers' shards. Every worker must call this, once."""
        for extremes in allgather(self._extremes.copy()):
            self._add_extremes(extremes.T)
        for keys in allgather(self._compact_keys().T):
            self._add_keys(keys.T)
        weights = None
        if self._by_weight:
            sample, weights = self._by_weight.merged()
        else:
            local, self._samples = np.vstack(self._samples), []
            sample = np.vstack(list(allgather(local)))
        totals = np.reshape(list(self._label_totals.values()), (-1, self._means + 1))
        by_shard = np.vstack(list(allgather(totals)))
        *label_totals, weight = (math.fsum(column) for column in by_shard.T)
        sampled = Rows(self._layout, sample)
        return MergedSummary(
            labels=sampled.label,
            sample=sampled.features,
            weights=weights,
            values=np.hstack([self._extremes.T + 0.0, values_of(self._compact_keys())]),
            label_means=np.array(label_totals) / (weight or 1),
            rows=int(sum_over_workers(np.array([self._rows], np.int64))[0]),
            weight=weight,
            uppers=sampled.upper,
        )
