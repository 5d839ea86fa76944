"""Run an expression's instructions on columns of values."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..schema import Instruction
from . import arithmetic, casts, dates, logic, text
from .values import Type, Unsupported, Value, constant

FUNCTIONS: dict[str, Callable[..., Value]] = {
    name: function
    for module in (arithmetic, casts, dates, logic, text)
    for name, function in module.FUNCTIONS.items()
}
_CONSTANTS: tuple[Type, ...] = (
    "null",
    "boolean",
    "integer",
    "double",
    "text",
    "interval",
    "months",
)


def evaluate(program: Sequence[Instruction], columns: Mapping[str, Value]) -> Value:
    """Raises Unsupported for operands of the wrong type, even if the columns have no rows."""
    stack: list[Value] = []
    with np.errstate(all="ignore"):  # 1 / 0 is a value, and nulls hold arbitrary data
        for name, argument in program:
            if name == "column":
                stack.append(columns[argument])
            elif name == "decimal":
                stack.append(_decimal(argument))
            elif name in _CONSTANTS:
                stack.append(constant(name, argument))
            else:
                first = len(stack) - argument
                stack[first:] = [_called(name, stack[first:])]
    [value] = stack
    return value


def _decimal(written: str) -> Value:
    whole, _, fraction = written.partition(".")
    return constant("decimal", float(whole + fraction), len(fraction))


def _called(name: str, operands: Sequence[Value]) -> Value:
    try:
        return FUNCTIONS[name](*operands)
    except Unsupported as error:
        raise Unsupported(f"in {name.upper()}, {error}") from None


def takes(name: str, count: Any) -> bool:
    """Whether there is a function of this name for this many operands."""
    try:
        inspect.signature(FUNCTIONS[name]).bind(*range(count))
    except (KeyError, TypeError):
        return False
    return True
