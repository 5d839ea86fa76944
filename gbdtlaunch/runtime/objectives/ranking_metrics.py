"""NDCG, mean average precision and precision, for training, `predict` and reports.

Rows with equal scores have no order, so a metric is its mean over all their orders. XGBoost's own
metrics keep tied rows in the order of the file, which often follows the label. They also give a
group with nothing relevant a weight of 1, and cut every list at 32 rows unless told otherwise.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Doubles = NDArray[np.float64]

_NAME = re.compile(r"(ndcg|map|pre)(?:@([0-9]+))?(-?)")
_WHOLE_LIST = 2**32
_PRECISION_CUT_OFF = 32  # XGBoost's. The precision of a whole list would not depend on its order.


@dataclass(frozen=True)
class RankingMetric:
    kind: str  # ndcg, map or pre
    cut_off: int = _WHOLE_LIST
    if_nothing_relevant: float = 1.0  # a name that ends in - makes it 0

    @classmethod
    def named(cls, name: str) -> "RankingMetric | None":
        """Parse a name such as ndcg@5-. Return None if it is not a ranking metric."""
        if not (match := _NAME.fullmatch(name)):
            return None
        kind, cut_off, minus = match.groups()
        default = _PRECISION_CUT_OFF if kind == "pre" else _WHOLE_LIST
        return cls(kind, int(cut_off or default), 0.0 if minus else 1.0)


class Groups:
    """The labels of some ranking groups. Each group's rows are adjacent.

    Training keeps these for all its rows, so other per-row values are computed only on demand.
    """

    def __init__(
        self, sizes: NDArray[Any], labels: Floats, weights: Floats, exponential_gain: bool = True
    ) -> None:
        """`sizes` and `weights` have a value for each group."""
        self.sizes, self.weights = sizes.astype(np.intp), weights.astype(np.float64)
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.labels, self._exponential_gain = labels, exponential_gain
        self._ideal_dcg: dict[int, Doubles] = {}

    def in_blocks(self, rows: int) -> Iterator[tuple[slice, "Groups"]]:
        """Yield (slice of rows, groups) for blocks of about `rows` rows. No group is split."""
        firsts = np.unique(self.starts // rows, return_index=True)[1].tolist()
        for first, end in pairwise([*firsts, len(self.sizes)]):
            sizes, weights = self.sizes[first:end], self.weights[first:end]
            span = slice(self.starts[first], self.starts[first] + sizes.sum())
            yield span, Groups(sizes, self.labels[span], weights, self._exponential_gain)

    @property
    def places(self) -> NDArray[np.intp]:
        """Each row's place in its group, from 1."""
        return np.arange(1, len(self.labels) + 1) - np.repeat(self.starts, self.sizes)

    @property
    def is_relevant(self) -> NDArray[np.bool_]:
        return self.labels > 0

    @property
    def gains(self) -> Doubles:
        grades = self.labels.astype(np.float64)
        return np.exp2(grades) - 1 if self._exponential_gain else grades

    def sums(self, values: NDArray[Any], cut_off: int = _WHOLE_LIST) -> Doubles:
        """For each group, the sum of the values in its first places."""
        counted = values if cut_off == _WHOLE_LIST else np.where(self.places <= cut_off, values, 0)
        return np.add.reduceat(counted, self.starts, dtype=np.float64)

    def dcg(self, ranked_gains: Doubles, cut_off: int) -> Doubles:
        discounts = 1 / np.log2(np.arange(self.sizes.max(initial=0)) + 2)
        return self.sums(ranked_gains * discounts[self.places - 1], cut_off)

    def ideal_dcg(self, cut_off: int) -> Doubles:
        if cut_off not in self._ideal_dcg:
            order = np.argsort(self.sort_keys(self.labels))
            self._ideal_dcg[cut_off] = self.dcg(self.gains[order], cut_off)
        return self._ideal_dcg[cut_off]

    def sort_keys(self, scores: Floats) -> NDArray[np.int64]:
        """Integers that order the rows by group, and then from the highest score down.

        One sort of these is several times quicker than `lexsort`, and training sorts every round.
        """
        bits = (np.asarray(scores, np.float32) + np.float32(0)).view(np.int32)  # -0 becomes 0
        ascending = bits ^ ((bits >> 31) & 0x7FFFFFFF)  # a negative float's bits run backwards
        of_groups = np.arange(len(self.sizes), dtype=np.int64) << 32
        return np.asarray(np.repeat(of_groups, self.sizes) - ascending)


class Ranking:
    """The rows of each group, sorted by their scores."""

    def __init__(self, groups: Groups, scores: Floats) -> None:
        self.groups, keys = groups, groups.sort_keys(scores)
        self._order = np.argsort(keys)
        ranked = keys[self._order]
        # A tie is a run of a group's rows with one score. Most have a single row.
        self._tie_starts = np.flatnonzero(np.diff(ranked, prepend=ranked[:1] - 1))
        self._tie_sizes = np.diff(self._tie_starts, append=len(ranked))

    @classmethod
    def of_rows(
        cls,
        group_numbers: NDArray[Any],
        labels: Floats,
        scores: Floats,
        weights: Floats,
        exponential_gain: bool = True,
    ) -> "Ranking":
        """Rank rows that come in any order. A group has the mean weight of its rows."""
        order = np.argsort(group_numbers, kind="stable")
        _, starts, sizes = np.unique(group_numbers[order], return_index=True, return_counts=True)
        group_weights = np.add.reduceat(weights[order], starts) / sizes
        return cls(Groups(sizes, labels[order], group_weights, exponential_gain), scores[order])

    def mean(self, metric: RankingMetric) -> float:
        return float(np.average(self.by_group(metric), weights=self.groups.weights))

    def by_group(self, metric: RankingMetric) -> Doubles:
        groups, cut_off = self.groups, metric.cut_off
        if metric.kind == "ndcg":
            found = groups.dcg(self._mean_of_tie(groups.gains), cut_off)
            best = groups.ideal_dcg(cut_off)
        elif metric.kind == "map":
            found = groups.sums(self._precision_if_relevant(), cut_off)
            best = np.minimum(groups.sums(groups.is_relevant), cut_off)
        else:
            found = groups.sums(self._mean_of_tie(groups.is_relevant), cut_off)
            best = np.minimum(groups.sizes, cut_off).astype(np.float64)
        fallback = np.full(len(best), metric.if_nothing_relevant)
        return np.asarray(np.divide(found, best, out=fallback, where=best > 0))

    def _mean_of_tie(self, values: NDArray[Any]) -> Doubles:
        """Return each place's expected value, which is the mean over the rows tied for it."""
        sums = np.add.reduceat(values[self._order], self._tie_starts, dtype=np.float64)
        return np.repeat(sums / self._tie_sizes, self._tie_sizes)

    def _precision_if_relevant(self) -> Doubles:
        """For each place, the expected product of its relevance and the precision down to it."""
        groups, rows = self.groups, np.arange(len(self._order))
        starts, sizes = (np.repeat(n, self._tie_sizes) for n in (self._tie_starts, self._tie_sizes))
        hits = np.append(0, np.cumsum(groups.is_relevant[self._order]))
        above_tie = hits[starts] - hits[rows + 1 - groups.places]
        in_tie = hits[starts + sizes] - hits[starts]
        # If this place is relevant, the tie's other relevant rows spread over its other places.
        earlier_in_tie = (rows - starts) * (in_tie - 1) / np.maximum(sizes - 1, 1)
        return np.asarray(in_tie / sizes * (above_tie + earlier_in_tie + 1) / groups.places)
