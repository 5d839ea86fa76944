"""SQL's functions of dates, on the wall clock of the features.

Only elapsed time is not: a difference of times counts the hour that daylight saving adds or skips.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...readers.arrays import Integers
from ..cells.zones import ahead_of_utc
from .values import DAY, MOMENTS, Unsupported, Value, expect, moment, result

MICROSECONDS = {
    "second": 10**6,
    "minute": 60 * 10**6,
    "hour": 3600 * 10**6,
    "day": DAY,
    "week": 7 * DAY,
}
MONTHS = {"month": 1, "quarter": 3, "year": 12}
_WITHIN_A_DAY = ("second", "minute", "hour")
_SINCE_MONDAY = 3 * DAY  # 1970 began on a Thursday


def _index(unit: str, ticks: Integers) -> Any:
    """Number the seconds, weeks, months or other units from 1970. Weeks start on Monday."""
    if unit in MONTHS:
        return ticks.view("M8[us]").astype("M8[M]").astype(np.int64) // MONTHS[unit]
    if unit not in MICROSECONDS:
        raise Unsupported(f"the unit {unit!r} is not one of {', '.join(MICROSECONDS | MONTHS)}")
    return (ticks + _SINCE_MONDAY * (unit == "week")) // MICROSECONDS[unit]


def _start(unit: str, index: Integers) -> Any:
    """When the unit of that `_index` starts."""
    if unit in MONTHS:
        return (index * MONTHS[unit]).view("M8[M]").astype("M8[us]").astype(np.int64)
    return index * MICROSECONDS[unit] - _SINCE_MONDAY * (unit == "week")


def _within(unit: str, larger: str, ticks: Integers) -> Any:
    """How many whole units have passed since the start of the larger one."""
    return _index(unit, ticks) - _index(unit, _start(larger, _index(larger, ticks)))


def _thursday(ticks: Integers) -> Any:
    """An ISO week belongs to the year of its Thursday."""
    return _index("week", ticks) * MICROSECONDS["week"]


_PARTS: dict[str, Callable[[Integers], Any]] = {
    "year": lambda ticks: _index("year", ticks) + 1970,
    "isoyear": lambda ticks: _index("year", _thursday(ticks)) + 1970,
    "quarter": lambda ticks: _within("quarter", "year", ticks) + 1,
    "month": lambda ticks: _within("month", "year", ticks) + 1,
    "week": lambda ticks: _within("day", "year", _thursday(ticks)) // 7 + 1,
    **dict.fromkeys(("day", "dayofmonth"), lambda ticks: _within("day", "month", ticks) + 1),
    **dict.fromkeys(("doy", "dayofyear"), lambda ticks: _within("day", "year", ticks) + 1),
    **dict.fromkeys(("dow", "dayofweek"), lambda ticks: (_within("day", "week", ticks) + 1) % 7),
    "isodow": lambda ticks: _within("day", "week", ticks) + 1,
    "hour": partial(_within, "hour", "day"),
    "minute": partial(_within, "minute", "hour"),
    "second": partial(_within, "second", "minute"),
}


def _moment(value: Value) -> Value:
    return moment(value) if value.type == "text" else expect(value, *MOMENTS)


def _ahead(*moments: Value) -> list[Any]:
    """How far each moment's wall clock is ahead of UTC. Dates alone belong to no zone."""
    zone = next((each.zone for each in moments if each.zone), None)
    if zone is None or all(each.type == "date" for each in moments):
        return [0] * len(moments)
    return [ahead_of_utc(each.data // 10**6, zone) * 10**6 - each.fold for each in moments]


def _unit(name: Value) -> str:
    return str(name.fixed("text", "the unit")).lower().removesuffix("s")


def _part(name: str, value: Value) -> Value:
    value = _moment(value)
    if name == "epoch":
        return value.with_data("double", (value.data - _ahead(value)[0]) / 1e6)
    if name not in _PARTS:
        raise Unsupported(f"the part {name!r} is not one of {', '.join(_PARTS)}, epoch")
    return value.with_data("integer", _PARTS[name](value.data))


def truncated(unit: Value, value: Value) -> Value:
    name, value = _unit(unit), _moment(value)
    rebuilt = value.with_data if name in _WITHIN_A_DAY else value.at_midnights
    return rebuilt(value.type, _start(name, _index(name, value.data)))


def difference(unit: Value, start: Value, end: Value) -> Value:
    """The number of the unit's boundaries that lie between two moments."""
    name, start, end = _unit(unit), _moment(start), _moment(end)
    before, after = _ahead(start, end) if name in _WITHIN_A_DAY else (0, 0)
    last = _index(name, end.data - (after - before))  # on the clock of the start
    return result("integer", last - _index(name, start.data), start, end)


def add(a: Value, b: Value) -> Value:
    a, b = (b, a) if b.type in MOMENTS else (a, b)
    if b.type == "interval" and a.type in (*MOMENTS, "interval"):
        ticks = a.data + b.data
        return result(a.type, ticks - ticks % DAY if a.type == "date" else ticks, a, b)
    if b.type != "months" or a.type not in MOMENTS:
        raise Unsupported("only an interval, such as INTERVAL '7 days', can move a date")
    month = _index("month", a.data) + b.data
    first, following = _start("month", month), _start("month", month + 1)
    day = np.minimum(first + _within("day", "month", a.data) * DAY, following - DAY)
    return result(a.type, day + a.data % DAY, a, b)


def subtract(a: Value, b: Value) -> Value:
    if b.type in ("interval", "months"):
        return add(a, b.with_data(b.type, -b.data))
    if {a.type, b.type} - {*MOMENTS, "text"}:
        raise Unsupported("only a date or an interval can be taken from a date")
    a, b = _moment(a), _moment(b)
    after, before = _ahead(a, b)
    return result("interval", a.data - b.data - (after - before), a, b)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "date_part": lambda name, value: _part(_unit(name), value),
    "date_trunc": truncated,
    **dict.fromkeys(("datediff", "date_diff"), difference),
    **{
        name: partial(_part, name)
        for name in _PARTS.keys() - {"isoyear", "isodow", "dow", "doy"}  # which are only parts
    },
}
