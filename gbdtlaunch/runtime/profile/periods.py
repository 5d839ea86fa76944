"""Measure how much a column changes from one day of training to another.

One day's rows are no random sample of several weeks: they share a weekday and the weather. What
the days of training already differed by is not drift.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_STRETCHES = 128  # of a time that is not in days
_FEWEST_DAYS, _FEWEST_ROWS = 3, 4
_FEWEST_TO_TRIM = 8
_STANDARD_ERRORS = 4  # by which periods must differ, before that is taken for more than chance


@dataclass(frozen=True)
class Periods:
    numbers: NDArray[np.intp]  # of each row's period

    @classmethod
    def of(cls, times: NDArray[np.float64] | None, are_days: bool) -> "Periods | None":
        """Divide rows by day, or else into stretches of time with about equal rows."""
        if times is None or not len(known := np.sort(times[~np.isnan(times)])):
            return None
        starts = np.unique(np.floor(known))
        if not (are_days and _FEWEST_DAYS <= len(starts) <= len(known) / _FEWEST_ROWS):
            starts = np.unique(known[:: max(len(known) // _STRETCHES, 2 * _FEWEST_ROWS)])
        return cls(starts.searchsorted(times, side="right"))

    def spread_of_shares(self, bins: NDArray[Any], kept: Any = ..., trim: bool = True) -> float:
        """The largest standard deviation between periods of the share of a bin, or up to a bin.

        `bins` has the bin of each of the `kept` rows.
        """
        width, numbers = int(bins.max(initial=0)) + 1, self.numbers[kept]
        cells = (int(numbers.max(initial=0)) + 1) * width
        counts = np.bincount(numbers * width + bins, minlength=cells).reshape(-1, width)
        sums = np.hstack([counts, counts.cumsum(axis=1)])
        return _spread(counts.sum(axis=1), sums, sums, trim)

    def spread_of_mean(self, values: NDArray[np.float64]) -> float:
        """The standard deviation between periods of the mean."""
        sums, squares = (np.bincount(self.numbers, each)[:, None] for each in (values, values**2))
        return _spread(np.bincount(self.numbers), sums, squares, trim=True)


def _spread(rows: NDArray[Any], sums: NDArray[Any], squares: NDArray[Any], trim: bool) -> float:
    """One-way analysis of variance of each column of `sums`, which has a row for each period.

    `trim` leaves out the most unusual period, so that one faulty day does not excuse the next.
    """
    rows, sums, squares = (each[rows > 0].astype(np.float64) for each in (rows, sums, squares))

    def between_periods() -> NDArray[np.float64]:
        expected = rows[:, None] * sums.sum(axis=0) / rows.sum()
        return np.asarray((sums - expected) ** 2 / rows[:, None])

    if trim and len(rows) >= _FEWEST_TO_TRIM:
        worst = between_periods().max(axis=1).argmax()
        rows, sums, squares = (np.delete(each, worst, axis=0) for each in (rows, sums, squares))
    total, freedom = rows.sum(), len(rows) - 1
    if freedom < 1 or total <= len(rows):
        return 0.0
    between = between_periods().sum(axis=0) / freedom
    within = (squares - sums**2 / rows[:, None]).sum(axis=0) / (total - len(rows))
    by_chance = within * (1 + _STANDARD_ERRORS * np.sqrt(2 / freedom))
    typical_rows = (total - (rows**2).sum() / total) / freedom
    return float(np.sqrt(max((between - by_chance).max(), 0) / typical_rows))
