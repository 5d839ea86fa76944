"""The ROC and precision-recall curves and their areas, for training, `predict` and reports.

Every row counts by its weight, and rows with equal scores pass a threshold together.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..training.collective import allgather

Floats = NDArray[np.floating[Any]]
Doubles = NDArray[np.float64]

AREA_METRICS = ("auc", "aucpr")
MOST_DISTINCT = 2**20  # how many distinct probabilities a histogram keeps apart


@dataclass(frozen=True)
class ThresholdCurve:
    """The true and false positives at each distinct threshold, from the highest down."""

    thresholds: Floats
    true_positives: Doubles  # the weight of the positive rows at or above the threshold
    false_positives: Doubles  # the weight of the negative rows at or above the threshold

    @classmethod
    def of(
        cls, is_positive: NDArray[np.bool_], probabilities: Floats, weights: Floats
    ) -> "ThresholdCurve":
        histogram = Histogram()
        histogram.add(is_positive, probabilities, weights)
        return histogram.curve()

    @property
    def has_both_classes(self) -> bool:
        return bool(self.true_positives.any() and self.false_positives.any())

    @property
    def recall(self) -> Any:
        return self.true_positives / self.true_positives[-1]

    @property
    def false_positive_rate(self) -> Any:
        return self.false_positives / self.false_positives[-1]

    @property
    def precision(self) -> Any:
        return self.true_positives / (self.true_positives + self.false_positives)

    @property
    def flagged(self) -> Any:
        """The share of all rows that is at or above each threshold."""
        weights = self.true_positives + self.false_positives
        return weights / weights[-1]

    @property
    def auc(self) -> float:
        recall = self.recall
        heights = (recall + np.append(0, recall[:-1])) / 2
        return float((np.diff(self.false_positive_rate, prepend=0) * heights).sum())

    @property
    def average_precision(self) -> float:
        """scikit-learn's sum over the steps of the precision-recall curve."""
        return float((np.diff(self.recall, prepend=0) * self.precision).sum())

    @property
    def aucpr(self) -> float:
        """XGBoost's area under that curve, which takes rows at one threshold to be evenly mixed.

        True positives then grow in proportion to the flagged weight, and the precision has an
        integral in closed form.
        """
        flagged = self.true_positives + self.false_positives
        found, added = np.diff(self.true_positives, prepend=0), np.diff(flagged, prepend=0)
        found_before, before = self.true_positives - found, np.append(0, flagged[:-1])
        share = found / np.where(added > 0, added, 1)
        growth = np.log1p(added / np.where(before > 0, before, np.inf))
        areas = share * (found + (found_before - share * before) * growth)
        return float(areas.sum() / self.true_positives[-1])


class Histogram:
    """The weight of each of two classes at each probability.

    With more than `most_distinct` probabilities, their low bits are dropped until they fit. The
    result depends only on the rows, and not on the order in which histograms are merged.
    """

    def __init__(self, most_distinct: int | None = None) -> None:
        self._most_distinct = most_distinct or MOST_DISTINCT
        # A key is a probability's bits, which sort as it does, and then a bit for the class.
        self.keys: list[NDArray[np.uint32]] = [np.zeros(0, np.uint32)]
        self.weights: list[Floats] = [np.zeros(0)]
        self.size = self.dropped = 0

    def add(self, is_positive: NDArray[np.bool_], probabilities: Floats, weights: Floats) -> None:
        bits = np.asarray(probabilities, np.float32).view(np.uint32)
        self._extend([bits << 1 | is_positive.astype(np.uint32)], [weights])

    def merge(self, later: "Histogram") -> None:
        self.dropped = max(self.dropped, later.dropped)
        self._extend(later.keys, later.weights)

    def merged_over_workers(self) -> "Histogram":
        """The histogram of all the workers' rows. Every worker must call this."""
        self._compact()
        whole = Histogram(self._most_distinct)
        # Doubles hold the keys exactly. The first row carries the number of dropped bits.
        own = np.column_stack([np.append(self.dropped, self.keys), np.append(0, self.weights)])
        for table in allgather(own):
            whole.dropped = max(whole.dropped, int(table[0, 0]))
            whole._extend([table[1:, 0].astype(np.uint32)], [table[1:, 1]])
        return whole

    def curve(self) -> ThresholdCurve:
        thresholds, table = self._compact()
        counts = np.flatnonzero(table.any(axis=1))[::-1]
        negative, positive = table[counts].T
        return ThresholdCurve(thresholds[counts], np.cumsum(positive), np.cumsum(negative))

    def _extend(self, keys: list[NDArray[np.uint32]], weights: list[Floats]) -> None:
        self.keys += keys
        self.weights += weights
        self.size += sum(map(len, keys))
        if self.size > 4 * self._most_distinct:
            self._compact()

    def _compact(self) -> tuple[Floats, Doubles]:
        """Returns the probabilities in ascending order, and each one's weight of each class."""
        keys, weights = _sorted_by_key(np.concatenate(self.keys), np.concatenate(self.weights))
        changes = keys[1:] ^ keys[:-1]
        while np.count_nonzero(is_new := changes >= 2 << self.dropped) >= self._most_distinct:
            self.dropped += 1
        is_first = np.append(True, is_new)[: len(keys)]
        cells = 2 * (np.cumsum(is_first) - 1) + (keys & 1)
        sums = np.bincount(cells, weights, 2 * np.count_nonzero(is_first))
        table, bits = np.asarray(sums, np.float64).reshape(-1, 2), keys[is_first] >> 1
        rows, classes = np.nonzero(table)
        self.keys = [bits[rows] << 1 | classes.astype(np.uint32)]
        self.weights, self.size = [table[rows, classes]], len(rows)
        return bits.view(np.float32), table


def _sorted_by_key(keys: NDArray[np.uint32], weights: Floats) -> tuple[NDArray[np.uint32], Floats]:
    if (weights == weights[:1]).all():
        return np.sort(keys), weights
    # Sorting the keys along with their places is several times quicker than `argsort`.
    packed = np.sort(keys.astype(np.uint64) << 32 | np.arange(len(keys), dtype=np.uint64))
    return (packed >> 32).astype(np.uint32), weights[packed.astype(np.uint32)]


class ClassHistograms:
    """One histogram for a binary task, or a one-against-the-rest histogram for each class."""

    def __init__(self, classes: int, most_distinct: int | None = None) -> None:
        positives = [1] if classes == 2 else range(classes)
        self.by_class = {number: Histogram(most_distinct) for number in positives}

    def add(self, labels: NDArray[Any], probabilities: Floats, weights: Floats) -> None:
        """`probabilities` has a column for each class."""
        for number, histogram in self.by_class.items():
            histogram.add(labels == number, probabilities[:, number], weights)

    def merge(self, later: "ClassHistograms") -> None:
        for number, histogram in self.by_class.items():
            histogram.merge(later.by_class[number])

    def merge_over_workers(self) -> None:
        self.by_class = {n: each.merged_over_workers() for n, each in self.by_class.items()}

    def areas(self) -> dict[str, float]:
        """Return the areas, or NaN if a class has no row.

        As in XGBoost, only `auc` weighs the classes by their size.
        """
        curves = [histogram.curve() for histogram in self.by_class.values()]
        if not all(curve.has_both_classes for curve in curves):
            return dict.fromkeys((*AREA_METRICS, "average_precision"), np.nan)
        sizes = np.array([curve.true_positives[-1] for curve in curves])
        return {
            "auc": float(np.dot([curve.auc for curve in curves], sizes / sizes.sum())),
            "aucpr": float(np.mean([curve.aucpr for curve in curves])),
            "average_precision": float(np.mean([curve.average_precision for curve in curves])),
        }
