"""A 95% interval for the difference of two scores, from a paired jackknife.

The jackknife leaves out one row, or one query, at a time. It gives the spread that resampling
would, with no random numbers and one pass over the rows. For AUC it is DeLong's method.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..evaluation.losses import Doubles

_UPPER_QUANTILE = 0.975


@dataclass(frozen=True)
class Interval:
    value: float
    low: float | None = None  # both ends are None if the rows are too few to tell
    high: float | None = None

    def negated(self) -> Self:
        if self.low is None or self.high is None:
            return type(self)(0 - self.value)
        return type(self)(0 - self.value, 0 - self.high, 0 - self.low)  # never -0.0


class Jackknife:
    """Sums the powers of each unit's influence: the difference, less that without the unit."""

    def __init__(self) -> None:
        self._units, self._squares, self._cubes, self._fourths = 0, 0.0, 0.0, 0.0

    def add(self, influences: Doubles) -> None:
        squares = np.square(influences)
        self._units += len(influences)
        self._squares += float(squares.sum())
        self._cubes += float((squares * influences).sum())
        self._fourths += float(np.square(squares).sum())

    def interval(self, difference: float, one_decision: float = 0.0) -> Interval:
        """Student's interval, widened where a few units decide the difference.

        `one_decision` is what one row can change a score that counts decisions. Two models may
        agree on all of a few rows by chance, so one such row is added in favour of each, as Bonett
        and Price do for paired proportions.
        """
        from scipy.special import stdtrit  # slow to import

        variance = self._squares + 2 * one_decision**2
        if not math.isfinite(variance + self._fourths):
            return Interval(difference)
        if not variance:
            return Interval(difference, difference, difference)
        # Satterthwaite's degrees of freedom: with rare positives or outliers, they are those few.
        unsteadiness = self._fourths / variance**2 - 1 / self._units
        freedom = 2 / max(unsteadiness, 2 / (self._units - 1))
        reach = float(stdtrit(freedom, _UPPER_QUANTILE))
        # Johnson's correction for skewness moves both ends. Only the one that widens is taken.
        lean = self._cubes / variance**1.5 * (2 * 1.96**2 + 1) / 6
        below, above = (math.sqrt(variance) * max(reach, 1.96 + each) for each in (-lean, lean))
        return Interval(difference, difference - below, difference + above)
