"""SQL's arithmetic and its functions of numbers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from . import dates
from .values import FLOATS, MOMENTS, Unsupported, Value, constant, floats, number, result, unified

_OVERFLOW = 2.0**63
_MOST_DIGITS = 15  # that ROUND keeps; a float has no more


def _checked(value: Value, estimate: Any) -> Value:
    """Fail the rows of an integer that wrapped round, as its `estimate` in floats shows."""
    return value.failing(abs(estimate - value.data) > _OVERFLOW / 2)


def _exact(operation: Any, a: Value, b: Value) -> Value:
    value = result(a.type, operation(a.data, b.data), a, b, scale=a.scale)
    if a.type != "integer":
        return value
    return _checked(value, operation(a.data.astype(float), b.data.astype(float)))


def _is_temporal(*values: Value) -> bool:
    return any(each.type in (*MOMENTS, "interval", "months") for each in values)


def add(a: Value, b: Value) -> Value:
    return dates.add(a, b) if _is_temporal(a, b) else _exact(np.add, *unified(number(a), number(b)))


def subtract(a: Value, b: Value) -> Value:
    if _is_temporal(a, b):
        return dates.subtract(a, b)
    return _exact(np.subtract, *unified(number(a), number(b)))


def multiply(a: Value, b: Value) -> Value:
    a, b = _operands(a, b)
    if "decimal" in (a.type, b.type):
        return result("decimal", a.data * b.data.astype(float), a, b, scale=a.scale + b.scale)
    return _exact(np.multiply, a, b)


def _operands(a: Value, b: Value) -> list[Value]:
    """Two numbers. Floats get one type, and integers and decimals keep their own scales."""
    if a.type in FLOATS or b.type in FLOATS:
        return floats(a, b)
    return [number(a), number(b)]


def divide(a: Value, b: Value) -> Value:
    if a.type == b.type == "interval":
        return result("double", a.data / b.data, a, b)
    a, b = _operands(a, b)
    if "decimal" not in (a.type, b.type):
        a, b = floats(a, b)
        return result(a.type, a.data / b.data, a, b)
    scale = max(a.scale, min(a.scale + 6, 12))  # polars' rule
    units = np.rint(a.data * 10.0 ** (scale - a.scale + b.scale) / b.data)
    return result("decimal", units, a, b, scale=scale).null_where(b.data == 0)


def _dividing(a: Value, b: Value) -> list[Value]:
    if "boolean" in (a.type, b.type):  # for these alone, polars would round down
        raise Unsupported("it takes a number, not boolean")
    return unified(*_operands(a, b))


def remainder(a: Value, b: Value) -> Value:
    """The remainder has the sign of the dividend."""
    a, b = _dividing(a, b)
    left = result(a.type, np.fmod(a.data, b.data), a, b, scale=a.scale)
    return left if a.type in FLOATS else left.null_where(b.data == 0)


def quotient(a: Value, b: Value) -> Value:
    """Integer division, which rounds towards 0."""
    a, b = _dividing(a, b)
    if a.type == "integer":
        whole = (a.data - np.fmod(a.data, b.data)) // b.data
        return result("integer", whole, a, b).null_where(b.data == 0)
    whole = np.trunc(a.data / b.data)
    if a.type == "decimal":
        return result("decimal", whole, a, b).null_where(b.data == 0)
    return result("integer", whole, a, b).null_where(b.data == 0).failing(~(abs(whole) < _OVERFLOW))


def power(base: Value, exponent: Value) -> Value:
    base, exponent = number(base), number(exponent)
    a, b = floats(base, exponent)
    estimate = np.power(a.data, b.data)
    is_natural = exponent.is_constant and exponent.data[0] >= 0
    if base.type == exponent.type == "integer" and is_natural:
        return _checked(result("integer", np.power(base.data, exponent.data), a, b), estimate)
    return result(a.type, estimate, a, b)


def _signed(function: Any, value: Value) -> Value:
    value = value if value.type == "interval" else number(value)
    changed = value.with_data(value.type, function(value.data), value.scale)
    is_integer = value.type == "integer"
    return _checked(changed, function(value.data.astype(float))) if is_integer else changed


def sign(value: Value) -> Value:
    value = number(value)
    return value.with_data(value.type, np.sign(value.data) * 10.0**value.scale, value.scale)


def _rounded(function: Any, value: Value, digits: Value | None = None) -> Value:
    value, kept = number(value), digits.fixed("integer", "the digits") if digits else 0
    if not 0 <= kept <= _MOST_DIGITS:
        raise Unsupported(f"the digits must be from 0 to {_MOST_DIGITS}")
    if value.type in FLOATS:
        scaled = value.data.astype(float) * 10.0**kept
        return value.with_data(value.type, function(scaled) / 10.0**kept)
    if value.scale <= kept:
        return value
    unit = 10.0 ** (value.scale - kept)
    return value.with_data("decimal", function(value.data / unit) * unit, value.scale)


def rounded(value: Value, digits: Value | None = None) -> Value:
    """As in polars, a float's half goes to the even neighbour, and a decimal's away from 0."""
    if value.type == "decimal":
        return _rounded(lambda x: np.trunc(x + np.copysign(0.5, x)), value, digits)
    return _rounded(np.rint, value, digits)


def _of_floats(function: Callable[..., Any], *operands: Value) -> Value:
    """Compute in 64 bits, since numpy's results in 32 depend on the processor."""
    values = floats(*operands)
    return result(values[0].type, function(*(v.data.astype(float) for v in values)), *values)


def _of_one_float(function: Callable[[Any], Any]) -> Callable[[Value], Value]:
    return lambda value: _of_floats(function, value)


def logarithm(value: Value, base: Value) -> Value:
    return _of_floats(lambda x, b: np.log(x) / np.log(b), value, base)


_OF_ONE_FLOAT = {
    **{name: getattr(np, name) for name in ("exp", "log2", "log10", "log1p", "sqrt", "cbrt")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "degrees", "radians")},
    **{"ln": np.log, "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan},
}

FUNCTIONS: dict[str, Callable[..., Value]] = {
    "+": add,
    "-": subtract,
    "*": multiply,
    "/": divide,
    **dict.fromkeys(("%", "mod"), remainder),
    **dict.fromkeys(("//", "div"), quotient),
    **dict.fromkeys(("pow", "power"), power),
    "unary -": partial(_signed, np.negative),
    "abs": partial(_signed, np.abs),
    "sign": sign,
    "round": rounded,
    "trunc": partial(_rounded, np.trunc),
    "floor": lambda value: _rounded(np.floor, value),
    **dict.fromkeys(("ceil", "ceiling"), lambda value: _rounded(np.ceil, value)),
    "log": logarithm,
    "atan2": lambda y, x: _of_floats(np.arctan2, y, x),
    "pi": lambda: constant("double", np.pi),
    **{name: _of_one_float(function) for name, function in _OF_ONE_FLOAT.items()},
}
