"""Choose the bins of a feature's histogram, and measure their usual shift."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .periods import Periods
from .references import Histogram

DEVIATIONS = 4  # between periods, that a usual shift may reach

_QUANTILES, _MOST_VALUES = 16, 32
_FEWEST_OF_A_CATEGORY = 20  # a rarer category is among the most frequent only by luck
_MOST_USUAL = 0.7  # with more, hardly any shift would count, and fences catch more
_YEAR = 366.0


def histogram(
    values: NDArray[Any],
    kind: str,
    periods: Periods | None,
    parents: Histogram | None = None,
    in_order: int | None = None,
) -> Histogram:
    """`values` has NaN where they are missing. `parents` gives the usual shift, if it is given.

    With `in_order`, only so many of the first values are in the table's order.
    """
    is_present = ~np.isnan(values)
    present = values[is_present].astype(np.float64)
    ascending = np.sort(present)
    if not len(present):
        return Histogram([0])
    bins = _by_category(present) if kind == "category" else Histogram([], _cuts(ascending))
    usual, follows_time = 0.0, kind == "date" or (kind == "number" and is_clock(values[:in_order]))
    if parents:
        usual, follows_time = parents.usual, follows_time or parents.follows_time
    elif periods:
        numbers = bins.bins(present)
        usual = DEVIATIONS * periods.spread_of_shares(numbers, is_present)
        follows_time |= usual > _MOST_USUAL or _marks_periods(numbers, is_present, periods)
    if follows_time:
        fences = [] if kind == "category" else _fences(ascending, kind == "date")
        if fences and parents and parents.follows_time:
            pairs = zip((min, max), fences, parents.cuts, strict=False)
            fences = [outer(ours, theirs) for outer, ours, theirs in pairs]
        bins, usual = Histogram([], fences, follows_time=True), 0.0
    return replace(bins, counts=bins.count(ascending), usual=round(usual, 4))


def is_clock(values: NDArray[Any]) -> bool:
    """Whether numbers run evenly through the table, as a time or a serial number does.

    A table that is sorted by a normally distributed column has a correlation of 0.977.
    """
    positions = np.flatnonzero(~np.isnan(values))
    present = values[positions].astype(np.float64)
    if len(present) < _MOST_VALUES:
        return False
    # Not `np.corrcoef`, whose overhead adds up over the columns of a wide table.
    x, y = positions - positions.sum() / len(present), present - present.sum() / len(present)
    correlation = abs(x @ y) / (math.sqrt((x @ x) * (y @ y)) or math.inf)
    # A few days make coarse steps.
    return bool(correlation >= (0.98 if (present != present.round()).any() else 0.93))


def _marks_periods(bins: NDArray[np.intp], is_present: NDArray[Any], periods: Periods) -> bool:
    """Whether this is a flag of whole days, such as holidays, however rare they are."""
    if np.count_nonzero(np.bincount(bins)) != 2:
        return False
    flags = (bins == bins[0]).astype(np.intp)
    return bool(periods.spread_of_shares(flags, is_present, trim=False) ** 2 > flags.var() / 2)


def _by_category(codes: NDArray[np.float64]) -> Histogram:
    counts = np.bincount(codes.astype(np.intp))
    frequent = np.argsort(-counts, kind="stable")[:_MOST_VALUES]
    return Histogram([], codes=frequent[counts[frequent] >= _FEWEST_OF_A_CATEGORY].tolist())


def _cuts(ascending: NDArray[np.float64]) -> list[float]:
    """Cut at quantiles, around frequent values and outside the extremes.

    Cuts lie between values. So the model holds no row's value, and rounding moves no row.
    """
    distinct, counts = np.unique(ascending, return_counts=True)
    gaps = np.diff(distinct) if len(distinct) > 1 else np.maximum(abs(distinct) / 100, 1e-6)
    padded = np.concatenate([distinct[:1] - gaps[0], distinct, distinct[-1:] + gaps[-1]])
    middles = (padded[:-1] + padded[1:]) / 2  # the one below each value, and one above all
    if len(distinct) > _MOST_VALUES:
        ranks = np.arange(1, _QUANTILES) * len(ascending) // _QUANTILES
        frequent = np.flatnonzero(counts > max(len(ascending) / _MOST_VALUES, 1))
        places = [0, len(distinct)], distinct.searchsorted(ascending[ranks]), frequent, frequent + 1
        middles = middles[np.unique(np.concatenate(places))]
    return [float(f"{each:.9g}") for each in middles.tolist()]


def _fences(ascending: NDArray[np.float64], is_date: bool) -> list[float]:
    """Bounds that passing time stays within, and that a change of unit or epoch does not."""
    low, high = np.quantile(ascending, [0.01, 0.99]).tolist()
    if is_date:
        return [low - max(high - low, _YEAR)]
    # In seconds since 1970, a fiftieth is about a year.
    return [low - max(high - low, abs(low) / 50, 1e-6), high + max(10 * (high - low), abs(high))]
