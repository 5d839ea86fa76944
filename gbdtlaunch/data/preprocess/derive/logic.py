"""SQL's comparisons, three-valued logic, and choices between values."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from .values import FLOATS, Unsupported, Value, constant, expect, result, unified

_ALWAYS = np.ones(1, bool)
_NULL = constant("null", None)


def _compared(operation: Any, a: Value, b: Value) -> Value:
    """As in polars and PostgreSQL, NaN equals itself and is above every number."""
    if "months" in (a.type, b.type):
        raise Unsupported("months differ in length; count them with DATEDIFF")
    a, b = unified(a, b)
    found = operation(a.data, b.data)
    if a.type in FLOATS:
        nans = np.isnan(a.data), np.isnan(b.data)
        found = np.where(nans[0] | nans[1], operation(*nans), found)
    return result("boolean", found, a, b)


equals = partial(_compared, np.equal)


def negation(value: Value) -> Value:
    return value.with_data("boolean", ~expect(value, "boolean").data)


def either(a: Value, b: Value) -> Value:
    a, b = expect(a, "boolean"), expect(b, "boolean")
    is_true = (a.data & a.valid) | (b.data & b.valid)
    return replace(result("boolean", is_true, a, b), valid=is_true | (a.valid & b.valid))


def both(a: Value, b: Value) -> Value:
    return negation(either(negation(a), negation(b)))


def is_same(a: Value, b: Value) -> Value:
    """Equality under which null equals null, and nothing else."""
    equal = equals(a, b)
    found = np.where(equal.valid, equal.data, a.valid == b.valid)
    return replace(equal, data=found, valid=_ALWAYS)


def is_in(value: Value, first: Value, *others: Value) -> Value:
    return reduce(either, (equals(value, each) for each in (first, *others)))


def between(value: Value, low: Value, high: Value) -> Value:
    return both(_compared(np.greater_equal, value, low), _compared(np.less_equal, value, high))


def choice(condition: Value, then: Value, otherwise: Value) -> Value:
    """A failure counts only in the branch that the row takes."""
    condition, (then, otherwise) = expect(condition, "boolean"), unified(then, otherwise)
    holds = condition.data & condition.valid
    return replace(
        then,
        data=np.where(holds, then.data, otherwise.data),
        valid=np.where(holds, then.valid, otherwise.valid),
        failed=condition.failed | np.where(holds, then.failed, otherwise.failed),
        is_constant=condition.is_constant and then.is_constant and otherwise.is_constant,
        zone=then.zone or otherwise.zone,
        fold=np.where(holds, then.fold, otherwise.fold),
    )


def _is_present(value: Value) -> Value:
    return replace(value.with_data("boolean", value.valid), valid=_ALWAYS)


def coalesce(first: Value, *others: Value) -> Value:
    return reduce(lambda a, b: choice(_is_present(a), a, b), unified(first, *others))


def _extreme(beats: Any, first: Value, *others: Value) -> Value:
    """The greatest or the least of the values that are neither null nor NaN."""

    def better(a: Value, b: Value) -> Value:
        wins = np.asarray(beats(b.data, a.data) | (a.data != a.data), bool)
        takes_b = result("boolean", b.valid & (wins | ~a.valid), a, b)
        return choice(replace(takes_b, valid=_ALWAYS), b, a)

    return reduce(better, unified(first, *others))


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "=": equals,
    "<>": partial(_compared, np.not_equal),
    "<": partial(_compared, np.less),
    "<=": partial(_compared, np.less_equal),
    ">": partial(_compared, np.greater),
    ">=": partial(_compared, np.greater_equal),
    "not": negation,
    "and": both,
    "or": either,
    "is": is_same,
    "is distinct from": lambda a, b: negation(is_same(a, b)),
    "in": is_in,
    "between": between,
    "if": choice,
    "coalesce": coalesce,
    "ifnull": lambda value, otherwise: coalesce(value, otherwise),
    "nullif": lambda value, other: choice(equals(value, other), _NULL, value),
    "greatest": partial(_extreme, np.greater),
    "least": partial(_extreme, np.less),
}
