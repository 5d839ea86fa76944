"""Measures the training rows' weights and labels while the shards are written.

The labels are still 64-bit floats then, so a plan can tell what rounding them to 32 bits loses.
"""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ....runtime.objectives.labels import LabelScale
from ....runtime.util.hashing import hash64

Doubles = NDArray[np.float64]

_SAMPLE_ROWS = 512
_DIGITS = 4  # the last digits of a sum depend on how the table was split, and a manifest must not


@dataclass
class ScaleTally:
    """The labels' exact mean and variance, and a deterministic sample of rows for the medians."""

    rows: int = 0
    weight: float = 0.0
    mean: float = 0.0
    squares: float = 0.0  # the weighted sum of squared distances from the mean
    keys: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64))
    sample: Doubles = field(default_factory=lambda: np.empty((0, 2)))  # labels and weights

    @classmethod
    def of(cls, labels: Doubles, weights: Doubles | None, first_row: int) -> "ScaleTally":
        """Tally consecutive training rows, the first of which has the number `first_row`."""
        keys = hash64(np.arange(first_row, first_row + len(labels)))
        if weights is None:
            weights = np.ones(len(labels))
        else:
            counts = weights > 0
            keys, labels, weights = keys[counts], labels[counts], weights[counts]
        if not len(labels):
            return cls()
        weight, shifted = float(weights.sum()), labels - labels[0]  # so that equal labels give 0
        mean = float((shifted * weights).sum()) / weight
        squares = float((np.square(shifted - mean) * weights).sum())
        kept = _lowest(keys)
        sample = np.column_stack([labels[kept], weights[kept]])
        return cls(len(labels), weight, float(labels[0]) + mean, squares, keys[kept], sample)

    def merge(self, other: "ScaleTally") -> None:
        if not other.rows:
            return
        share, apart = other.weight / (self.weight + other.weight), other.mean - self.mean
        self.squares += other.squares + apart**2 * self.weight * share
        self.mean += apart * share
        self.rows, self.weight = self.rows + other.rows, self.weight + other.weight
        keys = np.concatenate([self.keys, other.keys])
        kept = _lowest(keys)
        self.keys, self.sample = keys[kept], np.vstack([self.sample, other.sample])[kept]

    def scale(self) -> LabelScale:
        if not self.rows:
            return LabelScale(0, 0.0, 0.0, 0.0, 0.0, 0.0)
        labels, weights = self.sample[np.argsort(self.keys)].T
        median, deviation = _median(labels, weights), math.sqrt(self.squares / self.weight)
        # A mean that cancels to nearly 0 is all rounding error.
        mean = self.mean if abs(self.mean) > 1e-10 * deviation else 0.0
        return LabelScale(
            self.rows,
            _rounded(self.weight),
            _rounded(mean),
            _rounded(deviation),
            median,
            _median(np.abs(labels - median), weights),
        )


@dataclass
class TargetTallies:
    """Each target's scale. Several labels stratify nothing, so their validation rows are summed."""

    scales: list[ScaleTally] = field(default_factory=list)
    validated: Doubles | float = 0.0  # the number of validation rows, and then each label's sum
    censoring: Counter[str] = field(default_factory=Counter)  # training's rows, if they have bounds

    def merge(self, other: "TargetTallies") -> None:
        self.scales += [ScaleTally() for _ in other.scales[len(self.scales) :]]
        for ours, theirs in zip(self.scales, other.scales, strict=False):
            ours.merge(theirs)
        self.validated = self.validated + other.validated
        self.censoring.update(other.censoring)


def _lowest(keys: NDArray[np.uint64]) -> NDArray[np.intp]:
    if len(keys) <= _SAMPLE_ROWS:
        return np.arange(len(keys))
    return np.argpartition(keys, _SAMPLE_ROWS)[:_SAMPLE_ROWS]


def _median(values: Doubles, weights: Doubles) -> float:
    order = np.argsort(values, kind="stable")
    cumulative = np.cumsum(weights[order])
    return float(values[order][np.searchsorted(cumulative, cumulative[-1] / 2)])


def _rounded(number: float) -> float:
    """Round to `_DIGITS`. A tiny nudge keeps round numbers, common in data, off rounding ties."""
    return float(f"{number * (1 + math.pi * 1e-9):.{_DIGITS}g}")
