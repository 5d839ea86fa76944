"""Convert rows of Python values to the batches that the encoder takes.

An Arrow column has one type, and the values under a key may have several. So rows are grouped by
the forms of their cells, and each cell is read as it would be alone.
"""

import datetime
import re
from collections import defaultdict
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...common.errors import Refused, did_you_mean
from ...common.text import listed
from ...data.preprocess.cells.values import FLOAT32_OVERFLOW, PLAIN
from ...data.preprocess.schema import Column, Format
from ...data.readers import arrays, arrow_types, spellings
from ...data.readers.arrays import Array
from ...data.readers.batch import Batch

Row = Mapping[Any, Any]

_ABSENT = object()
_ARROW_TYPES = {float: pa.float64(), int: pa.int64(), bool: pa.bool_(), str: pa.string()}
_KNOWN_TO_ARROW = (np.float32, bytes, Decimal, datetime.date, datetime.time)
_VECTOR = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)
_CONVERSION_ERRORS = (pa.ArrowException, ValueError, TypeError, OverflowError)
_DIGITS = re.compile(r"[.,]?[0-9](?:.*[0-9])?")
_NUMBERS = {mark: re.compile(spellings.number(mark)) for mark in ".,"}
_PLAIN = re.compile(PLAIN)
_DATE = re.compile(spellings.DATE)
# The forms of text that has a decimal comma, or the month before the day.
_DECIMAL_COMMA, _MONTH_FIRST = "decimal comma", "month first"


def batches(
    rows: Sequence[Row],
    columns: Sequence[Column],
    absent_is_missing: bool = False,
    as_floats: Container[str] = (),
) -> Iterator[tuple[Batch, Format]]:
    """Yield batches of rows, whose keys are the rows' positions.

    Columns in `as_floats` that hold only plain numbers are converted together. Decoding each
    separately would be most of the work for a single row.
    """
    names = [column.name for column in columns]
    table = [_cells(row, number, names, absent_is_missing) for number, row in enumerate(rows)]
    forms = [_forms(*pair) for pair in zip(columns, zip(*table, strict=True), strict=False)]
    groups: dict[tuple[Hashable, ...], list[int]] = defaultdict(list)
    for number, signature in enumerate(zip(*forms, strict=True)):
        groups[signature].append(number)
    clocks = frozenset((each.name, each.clock_for()) for each in columns if each.kind == "date")
    for signature, numbers in groups.items():
        batch, spelled = Batch(np.array(numbers, np.int64)), defaultdict(set)
        plain: dict[Any, dict[str, list[Any]]] = defaultdict(dict)
        for position, (column, form) in enumerate(zip(columns, signature, strict=True)):
            cells = [table[number][position] for number in numbers]
            if column.name in as_floats and _are_plain(cells, form):
                plain[form][column.name] = cells
                continue
            if column.categories and form in (list, dict):
                _check_may_be_category(column, cells, numbers)
            is_keyed = column.kind == "vector" and form is dict
            values = _vectors(cells, column.size) if is_keyed else _array(cells, form)
            batch.columns[column.name] = values
            if column.kind in ("number", "date", "boolean") and values.type == _ARROW_TYPES[str]:
                batch.untyped.add(column.name)
            spelled[form].add(column.name)
        for form, alike in plain.items():
            batch.floats.update(zip(alike, _floats([*alike.values()], form), strict=True))
        commas, months = frozenset(spelled[_DECIMAL_COMMA]), frozenset(spelled[_MONTH_FIRST])
        yield batch, Format(commas, months, clocks)


def values_of(rows: Sequence[Row], name: str) -> Array:
    """The values under a key, with their type if they share one, and otherwise as text."""
    cells = [_cells(row, number, [name], False)[0] for number, row in enumerate(rows)]
    if len({type(cell) for cell in cells if cell is not None}) <= 1:
        with suppress(*_CONVERSION_ERRORS):
            return pa.array(cells)
    return _as_text(cells)


def _cells(row: Row, number: int, names: Sequence[str], absent_is_missing: bool) -> list[Any]:
    if not isinstance(row, Mapping):
        cause = f"it is of type {type(row).__name__}, with no names for its values"
        raise Refused(cause, f"row {number + 1}", "Give each row as a mapping by column name.")
    cells = [row[name] if name in row else _search(row, name) for name in names]
    absent = [name for name, cell in zip(names, cells, strict=True) if cell is _ABSENT]
    if absent and not absent_is_missing:
        hint = did_you_mean(absent[0], set(map(str, row)) - set(names), "")
        remedy = f"Give every column, with None or null where the value is missing. {hint}"
        raise Refused(f"it has no column {listed(absent)}", f"row {number + 1}", remedy.strip())
    return [None if cell is _ABSENT else _plain(cell) for cell in cells]


def cell_of(row: Row, name: str) -> Any:
    """The value of a column, as `batches` finds it."""
    return row[name] if name in row else _search(row, name)


def _search(row: Row, name: str) -> Any:
    """Find a column under a key in another case, or in a nested mapping, as `address.city`."""
    wanted = name.casefold()
    alike = [value for key, value in row.items() if str(key).casefold() == wanted]
    if len(alike) == 1:
        return alike[0]
    for key, value in row.items():
        prefix = f"{key}.".casefold()
        if not wanted.startswith(prefix):
            continue
        if value is None:
            return None
        if isinstance(value, Mapping):
            field = name[len(prefix) :]
            return value[field] if field in value else _search(value, field)
    return _ABSENT


def _plain(value: Any) -> Any:
    """Convert a value to one that Arrow accepts, and any kind of missing value to None."""
    if value is None or type(value) in (str, bool):
        return value
    if isinstance(value, float):
        return None if value != value else float(value)
    if isinstance(value, int):
        return int(value) if -(2**63) <= value < 2**63 else str(value)
    if isinstance(value, np.datetime64 | np.timedelta64):  # nanoseconds would become an int
        return value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, (*_KNOWN_TO_ARROW, datetime.timedelta)):
        return None if value != value else value
    if isinstance(value, np.generic):
        return _plain(value.item())
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple | np.ndarray):
        return value.tolist() if isinstance(value, np.ndarray) else list(value)
    return None if type(value).__name__ == "NAType" else str(value)  # pandas is not imported


def _forms(column: Column, cells: Sequence[Any]) -> list[Hashable]:
    """Each cell's form. A missing cell borrows another's, so that it forms no extra group."""
    forms = [None if cell is None else _form(column, cell) for cell in cells]
    usual = next(filter(None, forms), None)
    return [form or usual for form in forms]


def _form(column: Column, cell: Any) -> Any:
    if column.kind == "number" and type(cell) is int and abs(cell) <= 2**53:
        return float  # JSON often has 1 beside 2.5, which would give each row a group of its own
    if not isinstance(cell, str):
        if isinstance(cell, datetime.datetime):  # Arrow gives all the cells the first one's zone
            return type(cell), cell.utcoffset() is None
        return type(cell)
    if column.kind == "number" and has_decimal_comma(cell, column.decimal == ","):
        return _DECIMAL_COMMA
    if column.kind == "date" and has_month_first(cell, column.date_order == "mdy"):
        return _MONTH_FIRST
    return str


def has_decimal_comma(text: str, in_training: bool) -> bool:
    """Whether a number has a decimal comma. An ambiguous one, such as 1,500, follows training."""
    digits = _DIGITS.search(text) if in_training or "," in text else None
    if not digits:
        return in_training
    as_point, as_comma = (bool(_NUMBERS[mark].fullmatch(digits[0])) for mark in ".,")
    return in_training if as_point == as_comma else as_comma


def has_month_first(text: str, in_training: bool) -> bool:
    date = _DATE.fullmatch(text.strip(spellings.SPACES))
    if not (date and len(date["a"]) <= 2 and (date["a"] + date["b"]).isdecimal()):
        return in_training
    first, second = int(date["a"]), int(date["b"])
    return in_training if max(first, second) <= 12 else second > 12


def _check_may_be_category(column: Column, cells: list[Any], numbers: list[int]) -> None:
    """Refuse a list or mapping as a category, unless training had such categories."""
    if any(name.startswith(("[", "{")) for name in column.categories or []):
        return
    for number, cell in zip(numbers, cells, strict=True):
        if cell is not None:
            cause, place = f"a {type(cell).__name__} is not a category", f"row {number + 1}"
            raise Refused(cause, f"{place}, column {column.name!r}", "Give one value there.")


def _are_plain(cells: list[Any], form: Any) -> bool:
    if form is str:
        return all(cell is not None and _PLAIN.fullmatch(cell) for cell in cells)
    return form is float and all(cell is None or abs(cell) < FLOAT32_OVERFLOW for cell in cells)


def _floats(columns: list[list[Any]], form: type) -> NDArray[np.float32]:
    """A matrix for each column. Text is rounded once, straight to a float32."""
    if form is str:
        numbers = arrays.floats(arrays.strings([*chain(*columns)]), np.float32)
    else:
        numbers = np.array(columns, np.float64).astype(np.float32)
    return numbers.reshape(len(columns), -1, 1)


def _array(cells: list[Any], form: Any) -> Array:
    try:
        if form in _ARROW_TYPES:
            return pa.array(cells, _ARROW_TYPES[form])
        array = pa.array(cells)
        if array.type == pa.list_(pa.null()):  # vectors whose elements are all missing
            return array.cast(pa.list_(pa.float64()))
        return arrow_types.simplified(array)
    except _CONVERSION_ERRORS:  # the decoder reports the bad cells
        return _as_text(cells)


def _vectors(cells: list[Any], size: int | None) -> Array:
    """Build vectors from {index: value} mappings, or from the fields of Spark's vectors."""

    def fields(cell: dict[Any, Any]) -> dict[str, Any]:
        if "values" in cell:
            return cell
        indices = [int(str(index)) for index in cell]  # JSON's keys are text, and 1.5 must fail
        return {
            "type": arrow_types.OPEN,
            "size": size,
            "indices": indices,
            "values": [*cell.values()],
        }

    try:
        return pa.array([None if cell is None else fields(cell) for cell in cells], _VECTOR)
    except _CONVERSION_ERRORS:
        return _as_text(cells)


def _as_text(cells: list[Any]) -> Array:
    texts = [None if cell is None else str(cell).encode(errors="replace") for cell in cells]
    return pa.array(texts, pa.string())
