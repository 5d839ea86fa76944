"""What a profile keeps of one feature or output, and the tests of new rows against it.

A shift counts as drift only if it is more than chance, which matters for small tables, and large
enough to matter, which matters for large ones. Both come on top of the `usual` shift of a period.
"""

import math
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_FALSE_ALARMS = 0.005  # a bound on the share of tables, over all of a table's tests together
_SMALLEST_SHIFT = 0.1  # as a share of the rows
_SMALLEST_SHIFT_IN_MISSING = 0.05
_SMALLEST_SHIFT_IN_MEAN = 0.25  # in standard deviations; this moves a tenth of normal rows


class Shift(NamedTuple):
    drifted: bool
    distance: float  # from 0 to 1


@dataclass(frozen=True)
class Chance:
    """The sampling error of one table's comparison with a profile."""

    tests: int
    clustering: float = 0.0  # what ranking groups add to `variance`

    @property
    def log_odds(self) -> float:
        """Bonferroni's correction, for tests whose two tails are each below exp(-log_odds)."""
        return math.log(2 * self.tests / _FALSE_ALARMS)

    def variance(self, rows: float, training_rows: float) -> float:
        """The variance of the difference between two means of values whose variance is 1."""
        return 1 / rows + 1 / training_rows + self.clustering

    def in_ranges(self, rows: float, training_rows: float) -> float:
        """The critical value of Kuiper's statistic, whose tail is below 8x^2 exp(-2x^2)."""
        twice_squared = self.log_odds + math.log(3 * self.log_odds)
        return math.sqrt(twice_squared / 2 * self.variance(rows, training_rows))


@dataclass(frozen=True)
class Share:
    """The share of the rows that are missing, or that have an unseen id."""

    share: float
    rows: int
    usual: float = 0.0

    def shift(self, share: float, rows: int, chance: Chance) -> Shift:
        distance = abs(share - self.share)
        if distance <= self.usual + _SMALLEST_SHIFT_IN_MISSING:
            return Shift(False, distance)
        # The arcsine gives any share the same variance, so a rise from 0 shows in few rows.
        nearest = self.share + math.copysign(self.usual, share - self.share)
        angle = math.asin(math.sqrt(share)) - math.asin(math.sqrt(nearest))
        return Shift(2 * angle**2 > chance.log_odds * chance.variance(rows, self.rows), distance)

    def rise(self, share: float, rows: int, chance: Chance) -> Shift:
        """Ids turn over in any log, so new ones count once they replace half of the known ones."""
        if share <= self.share + max((1 - self.share) / 2, _SMALLEST_SHIFT):
            return Shift(False, max(share - self.share, 0.0))
        return self.shift(share, rows, chance)


@dataclass(frozen=True)
class Histogram:
    """The rows between `cuts`, or those of each of the frequent `codes` and then of all others."""

    counts: list[int]
    cuts: list[float] = field(default_factory=list)
    codes: list[int] = field(default_factory=list)
    usual: float = 0.0
    follows_time: bool = False  # then any cuts are only fences, far outside training's values

    def bins(self, values: NDArray[Any]) -> NDArray[np.intp]:
        if not self.codes:
            return np.searchsorted(self.cuts, values)
        places = np.full(max(self.codes) + 2, len(self.codes))
        places[self.codes] = np.arange(len(self.codes))
        return places.take(values.astype(np.intp), mode="clip")

    def count(self, ascending: NDArray[Any]) -> list[int]:
        if self.codes:
            counts = np.bincount(self.bins(ascending), minlength=len(self.codes) + 1).tolist()
            return list(counts)
        ends = ascending.searchsorted(self.cuts, side="right").tolist()
        return [end - start for start, end in zip([0, *ends], [*ends, len(ascending)], strict=True)]

    def shift(self, ascending: NDArray[Any], chance: Chance) -> Shift:
        """The largest share of the rows that has entered or left any one run of bins."""
        rows, training_rows = len(ascending), sum(self.counts)
        if not rows or not training_rows:
            return Shift(False, 0.0)
        pairs = zip(self.count(ascending), self.counts, strict=True)
        gaps = list(accumulate(ours / rows - theirs / training_rows for ours, theirs in pairs))
        distance = max(gaps) - min(gaps)
        limit = self.usual + max(_SMALLEST_SHIFT, chance.in_ranges(rows, training_rows))
        return Shift(distance > limit, distance)


@dataclass(frozen=True)
class Mean:
    """The mean of predictions on training rows.

    Those are overconfident, so they spread wider than fresh rows' do, around the same mean.
    """

    mean: float
    deviation: float
    low: float
    high: float
    rows: int
    usual: float = 0.0

    def shift(self, values: NDArray[Any], chance: Chance) -> Shift:
        """The distance is the share of rows that such a shift moves in a normal distribution."""
        if not len(values) or not self.deviation:
            return Shift(False, 0.0)
        gap = abs(float(values.clip(self.low, self.high).mean(dtype=np.float64)) - self.mean)
        scale = chance.log_odds * chance.variance(len(values), self.rows)
        by_bernstein = self.deviation * math.sqrt(2 * scale) + (self.high - self.low) * scale / 3
        limit = self.usual + max(_SMALLEST_SHIFT_IN_MEAN * self.deviation, by_bernstein)
        return Shift(gap > limit, math.erf(gap / self.deviation / math.sqrt(8)))
