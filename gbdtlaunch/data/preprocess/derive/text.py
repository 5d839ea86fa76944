"""SQL's functions of text. Positions count characters, from 1."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ...readers import arrays
from .casts import as_text
from .values import Type, Unsupported, Value, by_row, constant, expect, result

_LONGEST_PADDING = 1000


def _of(type: Type, function: Callable[..., Any], *takes: Type, last: Any = None) -> Any:
    """A SQL function from a Python one. `last` is the default of its last argument, if any."""

    def apply(*operands: Value) -> Value:
        if last is not None and len(operands) == len(takes) - 1:
            operands = (*operands, constant(takes[-1], last))
        if len(operands) != len(takes):
            raise Unsupported(f"its arguments are {', '.join(takes)}")
        return by_row(type, function, *map(expect, operands, takes))

    return apply


def _substring(text: str, start: int, length: int) -> str:
    return text[max(start - 1, 0) : max(start - 1 + length, 0)]


def _split_part(text: str, separator: str, number: int) -> str:
    parts = text.split(separator) if separator else list(text)
    return parts[number - (number > 0)] if 0 < abs(number) <= len(parts) else ""


def _trimmed(strip: Any, text: Value, characters: Value | None = None) -> Value:
    return by_row("text", strip, *(expect(each, "text") for each in (text, characters) if each))


def _padded(pad: Any, text: Value, length: Value, fill: Value | None = None) -> Value:
    size = length.fixed("integer", "the length")
    character = fill.fixed("text", "the filling") if fill else " "
    if len(character) != 1 or not 0 <= size <= _LONGEST_PADDING:
        raise Unsupported(f"it pads with one character, to a length of up to {_LONGEST_PADDING}")
    return by_row("text", lambda cell: pad(cell[:size], size, character), expect(text, "text"))


def like(ignore_case: bool, text: Value, pattern: Value) -> Value:
    """Arrow's matcher takes linear time, whatever text a request brings."""
    plain = pattern.fixed("text", "the pattern").replace("\\", "\\\\")  # polars has no escape
    cells = arrays.strings(expect(text, "text").data.tolist())
    found = pc.match_like(cells, plain, ignore_case=ignore_case)
    return text.with_data("boolean", arrays.is_true(found))


def concat_ws(separator: Value, first: Value, *others: Value) -> Value:
    """Join the values that are not null."""
    between, parts = separator.fixed("text", "the separator"), map(as_text, (first, *others))
    columns = np.broadcast_arrays(*(np.where(each.valid, each.data, None) for each in parts))  # type: ignore[call-overload]
    rows = zip(*columns, strict=True)
    joined = [between.join(cell for cell in row if cell is not None) for row in rows]
    return replace(result("text", joined, first, *others), valid=np.ones(1, bool))


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "||": lambda a, b: by_row("text", str.__add__, as_text(a), as_text(b)),
    "concat": partial(concat_ws, constant("text", "")),
    "concat_ws": concat_ws,
    **dict.fromkeys(("length", "char_length"), _of("integer", len, "text")),
    "lower": _of("text", str.lower, "text"),
    "upper": _of("text", str.upper, "text"),
    "reverse": _of("text", lambda text: text[::-1], "text"),
    "trim": partial(_trimmed, str.strip),
    "ltrim": partial(_trimmed, str.lstrip),
    "rtrim": partial(_trimmed, str.rstrip),
    "lpad": partial(_padded, str.rjust),
    "rpad": partial(_padded, str.ljust),
    "left": _of("text", lambda text, n: text[:n], "text", "integer"),
    "right": _of("text", lambda text, n: text[-n:] if n else "", "text", "integer"),
    **dict.fromkeys(
        ("substr", "substring"), _of("text", _substring, "text", "integer", "integer", last=2**62)
    ),
    "replace": _of("text", lambda s, old, new: s.replace(old, new) if old else s, *["text"] * 3),  # type: ignore[arg-type]
    "split_part": _of("text", _split_part, "text", "text", "integer"),
    "strpos": _of("integer", lambda text, part: text.find(part) + 1, "text", "text"),
    "starts_with": _of("boolean", str.startswith, "text", "text"),
    "ends_with": _of("boolean", str.endswith, "text", "text"),
    "like": partial(like, False),
    "ilike": partial(like, True),
}
