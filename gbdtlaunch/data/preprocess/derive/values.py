"""SQL's values, a column at a time: their types, their nulls, and conversions between types."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ...readers.arrays import Mask

Type = Literal[
    "null", "boolean", "integer", "decimal", "real", "double", "text", "date", "timestamp",
    "interval", "months",
]  # fmt: skip
NUMBERS: tuple[Type, ...] = ("boolean", "integer", "decimal", "real", "double")
FLOATS: tuple[Type, ...] = ("real", "double")
MOMENTS: tuple[Type, ...] = ("date", "timestamp")
DAY = 86_400 * 10**6  # in microseconds, the unit of dates, timestamps and intervals

_DTYPES: dict[Type, Any] = {
    "boolean": bool,
    "decimal": np.float64,
    "real": np.float32,
    "double": np.float64,
    "text": object,
}


class Unsupported(Exception):
    """An operation does not take these operands. The message says what it does take."""


@dataclass(frozen=True)
class Value:
    """A column, or a constant as one row. `data` is arbitrary where `valid` is false."""

    type: Type
    data: NDArray[Any]
    valid: Mask
    # The rows in which a CAST failed or an integer overflowed.
    failed: Mask = field(default_factory=lambda: np.zeros(1, bool))
    # A decimal's digits after the point. Its data count units of the last digit, so that
    # 100 * 0.07 is exactly 7.
    scale: int = 0
    is_constant: bool = False
    zone: str | None = None  # of a moment's wall clock, unless that is UTC or unknown
    # What a time in an hour that daylight saving repeats is later than the first time round.
    fold: NDArray[np.int64] = field(default_factory=lambda: np.zeros(1, np.int64))

    def with_data(self, type: Type, data: Any, scale: int = 0) -> "Value":
        return replace(self, type=type, data=np.asarray(data, dtype_of(type)), scale=scale)

    def at_midnights(self, type: Type, data: Any) -> "Value":
        """Like `with_data`, for moments that have lost their time of day."""
        return replace(self.with_data(type, data), fold=np.zeros(1, np.int64))

    def failing(self, is_bad: Mask) -> "Value":
        return replace(self, valid=self.valid & ~is_bad, failed=self.failed | (is_bad & self.valid))

    def null_where(self, is_null: Mask) -> "Value":
        return replace(self, valid=self.valid & ~is_null)

    def fixed(self, type: Type, what: str) -> Any:
        """The Python value of an argument that must be a constant."""
        if not (self.is_constant and self.type == type and self.valid[0]):
            raise Unsupported(f"{what} must be a constant of type {type}")
        return self.data.tolist()[0]


def dtype_of(type: Type) -> Any:
    return _DTYPES.get(type, np.int64)


def constant(type: Type, value: Any, scale: int = 0) -> Value:
    data = np.array([("" if type == "text" else 0) if value is None else value], dtype_of(type))
    return Value(type, data, np.array([value is not None]), scale=scale, is_constant=True)


def result(type: Type, data: Any, *operands: Value, scale: int = 0) -> Value:
    """The result of an operation that is null wherever an operand is."""
    return Value(
        type,
        np.asarray(data, dtype_of(type)),
        reduce(np.logical_and, (each.valid for each in operands)),
        reduce(np.logical_or, (each.failed for each in operands)),
        scale,
        all(each.is_constant for each in operands),
        next((each.zone for each in operands if each.zone), None),
    )


def by_row(type: Type, function: Callable[..., Any], *operands: Value) -> Value:
    """Apply a Python function to each row's operands, which may be a null's arbitrary data."""
    data = np.frompyfunc(function, len(operands), 1)(*(each.data for each in operands))
    return result(type, data, *operands)


def expect(value: Value, *types: Type) -> Value:
    """Check an operand's type. A bare NULL takes the first of the types."""
    if value.type == "null":
        return converted(value, types[0])
    if value.type not in types:
        wanted = "a number" if "double" in types else " or ".join(types)
        raise Unsupported(f"it takes {wanted}, not {value.type}")
    return value


def number(value: Value) -> Value:
    """A numeric operand. True counts as 1."""
    if value.type in ("null", "boolean"):
        return converted(value, "integer")
    return expect(value, *NUMBERS)


def floats(*operands: Value) -> list[Value]:
    """Numeric operands as floats of one width."""
    type: Type = "real" if common_type(operands) == "real" else "double"
    return [converted(number(each), type) for each in operands]


def common_type(values: Sequence[Value]) -> Type:
    types = {each.type for each in values} - {"null"}
    if len(types) <= 1:
        return next(iter(types), "null")
    if types <= {*MOMENTS}:
        return "timestamp"
    if not types <= {*NUMBERS}:
        raise Unsupported(f"it mixes {' and '.join(sorted(types))}")
    if "real" in types:  # constants take its width, so that 0.1 equals a stored 0.1
        columns = {each.type for each in values if not each.is_constant}
        return "real" if columns <= {"real", "boolean"} else "double"
    return max(types, key=NUMBERS.index)


def unified(*values: Value) -> list[Value]:
    """The values in their common type. Beside a date, constant text is a date too."""
    if any(each.type in MOMENTS for each in values):
        values = tuple(moment(v) if v.type == "text" and v.is_constant else v for v in values)
    type, scale = common_type(values), max(each.scale for each in values)
    return [converted(each, type, scale) for each in values]


def converted(value: Value, type: Type, scale: int = 0) -> Value:
    """Convert to a type that is at least as general."""
    if value.type == "null":
        return replace(value, type=type, data=constant(type, None).data, scale=scale)
    if type == "decimal":
        return value.with_data(type, value.data * 10.0 ** (scale - value.scale), scale)
    if value.type == "decimal":
        return value.with_data(type, value.data / 10.0**value.scale)
    return value if value.type == type else value.with_data(type, value.data)


def moment(text: Value) -> Value:
    """Read a constant such as '2024-01-31' or '2024-01-31 12:00'."""
    written = text.fixed("text", "text that is read as a date (or see --type COL=date)")
    try:  # numpy also takes 'now', a bare year and a zone
        if written[4:8:3] != "--" or written[10:].strip("0123456789:. T"):
            raise ValueError
        ticks = int(np.datetime64(written, "us").astype(np.int64))
    except ValueError:
        example = "2024-01-31 or 2024-01-31 12:00:00, with no zone"
        raise Unsupported(f"{written!r} is not a date such as {example}") from None
    return constant("timestamp" if written[10:] else "date", ticks)
