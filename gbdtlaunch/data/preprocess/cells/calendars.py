"""A date's place in its week, month and year, which trees cannot find in days since 1970."""

import numpy as np
from numpy.typing import NDArray

from ...readers import arrays
from ...readers.arrays import Array

FIELDS = ("weekday", "day", "yearday")
_THURSDAY = 3  # the weekday of 1970-01-01


def calendar_of(days: NDArray[np.floating]) -> list[Array]:
    """The weekday (Monday is 0), and the day of the month and of the year (both from 1)."""
    valid = ~np.isnan(days)
    numbers = np.where(valid, days, 0).astype(np.int64)
    dates = numbers.view("datetime64[D]")
    since = [(dates - dates.astype(f"datetime64[{unit}]")).view(np.int64) for unit in "MY"]
    fields = (numbers + _THURSDAY) % 7, since[0] + 1, since[1] + 1
    return [arrays.from_numpy(field, valid) for field in fields]
