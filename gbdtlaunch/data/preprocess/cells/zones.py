"""Time zones: a column's features hold the days and hours of one wall clock.

Only `zoneinfo` is asked for a zone's rules. Arrow would need the system's database, which a
serving image may lack.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from ...readers import arrays, arrow_types
from ...readers.arrays import Array, Integers, Mask

UTC = "UTC"
_DAY = 86_400
_EPOCH, _SECOND = datetime(1970, 1, 1), timedelta(seconds=1)
_KNOWN_DAYS = -719_160, 2_932_893  # since 1970: a little within Python's years, 1 to 9999


@dataclass(frozen=True)
class Clock:
    """How the times of one column are put on the wall clock that its features hold.

    The default is that of a model from before rules 3, which took every time in UTC.
    """

    source: str | None = UTC  # the zone of the times that have none; None if it is unknown
    target: str | None = UTC  # the zone of the features; None if it is unknown
    has_time: bool = True  # otherwise a midnight is a plain date, which belongs to no zone

    def misfits(self, moments: Array, is_zoned: Mask) -> Mask:
        """The times that cannot be put on the target's clock, since one of the zones is unknown."""
        if self.source and self.target:
            return np.zeros(len(moments), bool)
        misfit = (~is_zoned if self.target else is_zoned) & arrays.is_valid(moments)
        return misfit if self.has_time or not misfit.any() else misfit & has_time_of_day(moments)

    def converted(self, moments: Array, is_zoned: Mask) -> Array:
        """The target's wall-clock times. `moments` are in UTC where `is_zoned`.

        A time without a zone that daylight saving repeats is taken the first time round, and one
        that it skips is read on the clock from before the change.
        """
        source = self.source or self.target
        if self.target is None or source == self.target == UTC:
            return moments
        if not pa.types.is_timestamp(moments.type):
            moments = moments.cast(pa.timestamp("s"), safe=False)
        valid, per_second = arrays.is_valid(moments), arrow_types.PER_SECOND[moments.type.unit]
        ticks = arrays.to_numpy(moments, np.int64).copy()
        in_utc = is_zoned & valid
        if source and source != self.target:
            local = valid & ~is_zoned & (self.has_time | has_time_of_day(moments))
            ticks[local] -= per_second * _offsets(ticks[local] // per_second, source, _of_local)
            in_utc |= local
        ticks[in_utc] += per_second * _offsets(ticks[in_utc] // per_second, self.target, _of_utc)
        return arrays.from_numpy(ticks, valid).view(pa.timestamp(moments.type.unit))


def has_time_of_day(moments: Array) -> Mask:
    has_time: Mask = arrays.floats(arrow_types.days_and_seconds(moments)[1]) > 0
    return has_time


def ahead_of_utc(seconds: Integers, zone: str) -> Integers:
    """The zone's offset in seconds at wall-clock times. A repeated time is the first time round."""
    return _offsets(seconds, zone, _of_local)


def _offsets(seconds: Integers, zone: str, offset_at: Callable[[ZoneInfo, int], int]) -> Integers:
    """How far the zone is ahead of UTC. Each day is looked up once, unless the clocks change."""
    if zone == UTC:
        return np.zeros(len(seconds), np.int64)
    look_up = np.vectorize(partial(offset_at, ZoneInfo(zone)), [np.int64])
    seconds = seconds.clip(_KNOWN_DAYS[0] * _DAY, _KNOWN_DAYS[1] * _DAY)
    days, places = np.unique(seconds // _DAY, return_inverse=True)
    at_start, at_end = look_up(days * _DAY), look_up(days * _DAY + _DAY - 1)
    offsets: Integers = at_start[places]
    changing = (at_start != at_end)[places]
    distinct, places = np.unique(seconds[changing], return_inverse=True)
    offsets[changing] = look_up(distinct)[places]
    return offsets


def _of_local(zone: ZoneInfo, second: int) -> int:
    return (zone.utcoffset(_EPOCH + int(second) * _SECOND) or timedelta()) // _SECOND


def _of_utc(zone: ZoneInfo, second: int) -> int:
    moment = zone.fromutc((_EPOCH + int(second) * _SECOND).replace(tzinfo=zone))
    return (moment.utcoffset() or timedelta()) // _SECOND
