"""The learned gate: a small decision tree that gives each expert an equal share of the rows.

Think of the sample as a line that is cut into equal shares. A node covers a stretch of it, and
aims its split at the cut nearest its middle. Of the splits that hit the cut, it takes the one that
explains the label best. If none does, it takes the nearest and leaves the rest to its child, so an
expert can have several leaves.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...shards.rows import Table

# How far a split may be from its cut, in shares: to count as a hit, and to need no further split.
_HIT, _CLOSE_ENOUGH = 0.02, 0.05
_MAX_DEPTH = 64  # only rare flags, split off one at a time, go this deep
_MAX_UNSEEN_SHARE = 0.01


@dataclass(frozen=True)
class Split:
    """XGBoost's rule: a row goes right if it reaches the threshold, or is in the categories."""

    feature: int
    threshold: float
    missing_left: bool
    categories: Sequence[int] = ()

    def goes_left(self, column: Table) -> NDArray[np.bool_]:
        if self.categories:
            left = ~np.isin(column, self.categories)
        else:
            left = column < np.float32(self.threshold)
        return np.where(np.isnan(column), self.missing_left, left)


@dataclass(frozen=True)
class Branch:
    split: Split
    left: "Gate"
    right: "Gate"


Gate = Branch | int  # a leaf is the number of its expert


def gate_from_dict(stored: Any) -> Gate:
    """The inverse of `dataclasses.asdict`."""
    if isinstance(stored, int):
        return stored
    left, right = gate_from_dict(stored["left"]), gate_from_dict(stored["right"])
    return Branch(Split(**stored["split"]), left, right)


def route(gate: Gate, features: Table) -> NDArray[np.int16]:
    """Find the expert of each row."""
    experts = np.empty(len(features), np.int16)
    pending = [(gate, np.arange(len(features)))]
    while pending:
        node, rows = pending.pop()
        if isinstance(node, int):
            experts[rows] = node
        else:
            left = node.split.goes_left(features[rows, node.split.feature])
            pending += [(node.left, rows[left]), (node.right, rows[~left])]
    return experts


@dataclass(frozen=True)
class Sample:
    features: Table
    labels: Table
    weights: Table
    classes: int  # 0 if the label is a number, or one of two classes

    def __len__(self) -> int:
        return len(self.labels)

    def where(self, kept: NDArray[np.bool_]) -> "Sample":
        return Sample(self.features[kept], self.labels[kept], self.weights[kept], self.classes)

    def gain(self, left: NDArray[np.bool_]) -> float:
        """The fall in squared error, or for classes in Gini impurity, up to a constant."""
        side, weights = left.astype(np.intp), self.weights.astype(np.float64)
        if self.classes:
            cells = side * self.classes + self.labels.astype(np.intp)
            sums = np.bincount(cells, weights, 2 * self.classes)
        else:
            sums = np.bincount(side, weights * (self.labels - self.labels[0]), 2)
        squares, totals = (sums.reshape(2, -1) ** 2).sum(axis=1), np.bincount(side, weights, 2)
        return float((squares[totals > 0] / totals[totals > 0]).sum())


def learn_gate(
    sample: Sample, experts: int, categories: Sequence[int], excluded: Collection[int] = ()
) -> Gate:
    """`categories` has each feature's number of them, or 0. No split uses an `excluded` one."""
    share = len(sample) / experts
    cuts = share * np.arange(1, experts)
    usable = {number: count for number, count in enumerate(categories) if number not in excluded}

    def grow(rows: Sample, start: int, depth: int) -> Gate:
        middle = start + len(rows) / 2
        inside = cuts[abs(cuts - middle) < len(rows) / 2 - _CLOSE_ENOUGH * share]
        expert = int(middle / share)
        if not len(inside) or depth == _MAX_DEPTH:
            return expert
        first_rows = inside[abs(inside - middle).argmin()] - start
        if not (best := _best_split(rows, usable, first_rows, _HIT * share)):
            return expert
        split, left_is_first = best
        goes_left = split.goes_left(rows.features[:, split.feature])
        left, right = rows.where(goes_left), rows.where(~goes_left)
        starts = (start, start + len(left)) if left_is_first else (start + len(right), start)
        children = grow(left, starts[0], depth + 1), grow(right, starts[1], depth + 1)
        return children[0] if children[0] == children[1] else Branch(split, *children)

    return grow(sample, 0, 0)


def _best_split(
    rows: Sample, categories: dict[int, int], first_rows: float, tolerance: float
) -> tuple[Split, bool] | None:
    """A split with about `first_rows` on one side, and whether that is the left."""
    scored = []
    for feature, count in categories.items():
        column = np.ascontiguousarray(rows.features[:, feature])
        ranked, order = _ranked_categories(rows, column, count) if count else (column, None)
        for split, miss, left_is_first in _nearest_splits(feature, ranked, first_rows):
            score = -max(miss, tolerance), rows.gain(split.goes_left(ranked))
            if order is not None:
                split = replace(split, categories=sorted(order[int(split.threshold) :].tolist()))
            scored.append((score, (split, left_is_first)))
    return max(scored, key=lambda entry: entry[0])[1] if scored else None


def _nearest_splits(
    feature: int, column: Table, first_rows: float
) -> Iterator[tuple[Split, float, bool]]:
    """Yield the best split for each side that missing values and the first rows can take.

    With it come its distance from `first_rows`, and whether the first rows go left.
    """
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    missing = len(column) - counts.sum()
    for missing_left in (True, False) if missing else (True,):
        left_rows = np.cumsum(counts) - counts + (missing if missing_left else 0)
        possible = np.flatnonzero(left_rows)
        if not len(possible):
            continue
        for left_is_first, wanted in ((True, first_rows), (False, len(column) - first_rows)):
            nearest = possible[abs(left_rows[possible] - wanted).argmin()]
            split = Split(feature, float(values[nearest] + 0), missing_left)
            yield split, abs(left_rows[nearest] - wanted), left_is_first


def _ranked_categories(rows: Sample, column: Table, count: int) -> tuple[Table, NDArray[np.intp]]:
    """The column with each code replaced by its rank in mean label, and the codes in that order."""
    present = ~np.isnan(column)
    codes = column[present].astype(np.intp)
    sizes = np.bincount(codes, minlength=count)
    order = np.arange(len(sizes))
    # Codes seen once estimate the rows whose codes the sample missed (Good-Turing). If those are
    # many, an order learned from the sample would not balance the table, so codes keep their own.
    if (sizes == 1).sum() <= _MAX_UNSEEN_SHARE * len(column):
        target = rows.labels.astype(np.float64)
        if rows.classes:
            target = 1.0 * (target == np.bincount(target.astype(np.intp)).argmax())
        sums = np.bincount(codes, (target - target.mean())[present], len(sizes))
        order = np.argsort(sums / (sizes + 1), kind="stable")
    ranked = column.copy()
    ranked[present] = np.argsort(order)[codes]
    return ranked, order
