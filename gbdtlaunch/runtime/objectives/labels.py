"""What an objective knows of the labels: which it takes, and their range and scale."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class LabelRange:
    low: float
    high: float
    has_zero: bool
    integers: bool = False


@dataclass(frozen=True)
class Domain:
    """The labels for which an objective or a metric has a meaning."""

    description: str
    holds: Callable[[LabelRange], bool]


ANY = Domain("any number", lambda labels: True)
POSITIVE = Domain("above 0", lambda labels: labels.low > 0)
NOT_NEGATIVE = Domain("0 or more", lambda labels: labels.low >= 0)
ABOVE_MINUS_ONE = Domain("above -1", lambda labels: labels.low > -1)
UNIT = Domain("from 0 to 1", lambda labels: labels.low >= 0 and labels.high <= 1)
GRADES = Domain("that are whole, from 0 to 31", lambda r: r.integers and 0 <= r.low <= r.high <= 31)
ZERO_OR_ONE = Domain("of 0 and 1", lambda labels: labels.integers and UNIT.holds(labels))
INSIDE_UNIT = Domain("between 0 and 1", lambda labels: labels.low > 0 and labels.high < 1)


@dataclass(frozen=True)
class LabelScale:
    """The size of the training rows' weights and labels. A class's label is its index."""

    rows: int  # the number of rows whose weight is above 0
    weight: float  # the total weight
    mean: float
    standard_deviation: float
    median: float
    median_deviation: float  # the median distance from the median
