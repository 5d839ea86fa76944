"""CAST and TRY_CAST."""

import re
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from .values import DAY, FLOATS, MOMENTS, Type, Unsupported, Value, by_row, converted, moment

_INTEGER = re.compile(r"[+-]?0*[0-9]{1,19}")
_FLOAT = re.compile(
    r"(?ai)[+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf(?:inity)?|nan)"
)
_INTEGER_BITS = {"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64}


def as_text(value: Value) -> Value:
    if value.type in ("null", "text"):
        return converted(value, "text")
    if value.type in MOMENTS:
        written = np.datetime_as_string(
            value.data.view("M8[us]"), "D" if value.type == "date" else "us"
        )
        return value.with_data("text", [each.replace("T", " ") for each in written.tolist()])
    printers: dict[Type, Callable[[Any], str]] = {
        "boolean": lambda truth: "true" if truth else "false",
        "integer": str,
        "decimal": lambda units: f"{Decimal(units + 0.0).scaleb(-value.scale):f}",
        "real": lambda number: _float_text(np.float32(number), range(-6, 13)),
        "double": lambda number: _float_text(number, range(-5, 16)),
    }
    if value.type not in printers:
        raise Unsupported("an interval cannot become text")
    return by_row("text", printers[value.type], value)


def _float_text(number: Any, plain_exponents: range) -> str:
    """The shortest digits that read back as the number, laid out as polars has them."""
    if not np.isfinite(number):
        return str(number).replace("nan", "NaN")
    scientific = np.format_float_scientific(number, trim="-", exp_digits=1)
    is_plain = int(scientific.partition("e")[2]) in plain_exponents
    return np.format_float_positional(number, trim="0") if is_plain else scientific


def _as_integer(bits: int, value: Value) -> Value:
    limit = 2 ** (bits - 1)
    if value.type == "text":
        numbers = [int(c) if len(c) < 99 and _INTEGER.fullmatch(c) else limit for c in value.data]
        data: Any = np.array(numbers, object)
    elif value.type in (*FLOATS, "decimal"):
        data = np.trunc(converted(value, "double").data)
    else:
        data = value.data.astype(np.int64) // (DAY if value.type == "date" else 1)
    fits = np.asarray((-limit <= data) & (data < limit), bool)
    return value.with_data("integer", np.where(fits, data, 0)).failing(~fits)


def _as_float(type: Type, value: Value) -> Value:
    if value.type == "text":
        is_number = np.array([bool(_FLOAT.fullmatch(cell)) for cell in value.data], bool)
        return value.with_data(type, np.where(is_number, value.data, "0")).failing(~is_number)
    return converted(_as_integer(64, value) if value.type == "date" else value, type)


def _as_boolean(value: Value) -> Value:
    if value.type in ("text", *MOMENTS, "interval"):
        raise Unsupported(f"{value.type} cannot become a boolean; compare it with something")
    return value.with_data("boolean", value.data != 0)


def _as_moment(type: Type, value: Value) -> Value:
    if value.type == "text":
        value = moment(value)
    if value.type not in ("null", *MOMENTS):
        raise Unsupported(f"{value.type} cannot become a {type}; see --type COL=date")
    if type == "date":
        return value.at_midnights(type, value.data - value.data % DAY)
    return value.with_data(type, value.data)


CASTS: dict[str, Callable[[Value], Value]] = {
    **{name: partial(_as_integer, bits) for name, bits in _INTEGER_BITS.items()},
    **{name: partial(_as_float, name) for name in FLOATS},
    **{name: partial(_as_moment, name) for name in MOMENTS},
    "boolean": _as_boolean,
    "text": as_text,
}


def cast(value: Value, type: Value) -> Value:
    if value.type == "months":
        raise Unsupported("an interval of months can only move a date")
    return CASTS[type.fixed("text", "the type")](value)


def try_cast(value: Value, type: Value) -> Value:
    return replace(cast(value, type), failed=value.failed)


FUNCTIONS: dict[str, Callable[..., Value]] = {"cast": cast, "try_cast": try_cast}
