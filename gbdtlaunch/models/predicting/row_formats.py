"""Infer the decimal marks and date orders of rows that come as dicts or in a request.

The rules are those for a table, in the order that `data/preprocess/cells/habits.py` gives.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...common.errors import Refused
from ...data.preprocess.cells.decoder import quoted
from ...data.preprocess.cells.habits import CHOICES, DOUBTS, as_in_training, habits_of, trained
from ...data.preprocess.schema import Column, Schema
from ...data.readers import spellings
from .rows import cell_of, has_decimal_comma, has_month_first

# For each kind, a test of whether a cell has the second of its CHOICES. It returns its second
# argument for an ambiguous cell.
_TESTS = {"number": has_decimal_comma, "date": has_month_first}
# A cell can be ambiguous only if it matches this.
_MAY_DIFFER = {
    "number": re.compile(r"[0-9][.,][0-9]{3}"),
    "date": re.compile(r"^[^0-9]*0?([0-9]{1,2})[-/. ] ?(?!0?\1[^0-9])[0-9]{1,2}[-/., ]"),
}
_REMEDIES = {
    "number": "Give it as a number, or as text with no mark between thousands and a decimal point.",
    "date": "Give the year first, as in 2024-04-03.",
}


def respelled(schema: Schema, rows: Sequence[Any], delimiter: str | None = None) -> list[Column]:
    """The columns that have a cell such as 1.500 or 03/04/2024, with the format to read it in."""
    columns = [column for column in schema.required if column.kind in CHOICES]
    ambiguous = [(column, first) for column in columns if (first := _first_ambiguous(column, rows))]
    if not ambiguous:
        return []
    shown = {column.name: _evidence(column, rows) for column in columns}
    anywhere = {found for each in shown.values() for found in each}
    changes = {found for c in columns if trained(c) for found in shown[c.name] - {trained(c)}}
    habits, chosen = habits_of(columns), []
    for column, (number, cell) in ambiguous:
        clues: list[Iterable[str | None]] = [shown[column.name]]
        clues.append(changes if trained(column) else anywhere)
        if schema.rules >= 3:
            clues += [[as_in_training(column, cell, habits)], _mark_from_currency(column, cell)]
        elif delimiter == "," and "." in cell:
            clues.append({"."} | anywhere)
        choices = ({*CHOICES[column.kind]}.intersection(clue) for clue in clues)
        found: Any = next((each.pop() for each in choices if len(each) == 1), None)
        if found and column.kind == "date":
            chosen.append(replace(column, date_order=found))
        elif found:
            chosen.append(replace(column, decimal=found))
        elif schema.rules >= 3:
            place = f"row {number + 1}, column {column.name!r}"
            raise Refused(f"{quoted(cell)} {DOUBTS[column.kind]}", place, _REMEDIES[column.kind])
    return chosen


def _mark_from_currency(column: Column, cell: str) -> list[str]:
    """Guess a number's decimal mark from its currency symbol; otherwise a point is decimal."""
    if column.kind != "number":
        return []
    marks = [mark for mark, pattern in spellings.WHOLE_MONEY.items() if re.search(pattern, cell)]
    return marks or ["."] * ("." in cell)


def _first_ambiguous(column: Column, rows: Sequence[Any]) -> tuple[int, str] | None:
    test, may_differ = _TESTS[column.kind], _MAY_DIFFER[column.kind].search
    for number, cell in _texts(column, rows):
        if may_differ(cell) and test(cell, False) != test(cell, True):
            return number, cell
    return None


def _evidence(column: Column, rows: Sequence[Any]) -> set[str]:
    """The formats of the cells that can be read in only one way."""
    test, formats = _TESTS[column.kind], CHOICES[column.kind]
    cells = {cell for _, cell in _texts(column, rows) if not cell.isdecimal()}
    return {formats[answer] for cell in cells if (answer := test(cell, False)) == test(cell, True)}


def _texts(column: Column, rows: Sequence[Any]) -> Iterator[tuple[int, str]]:
    for number, row in enumerate(rows):
        if isinstance(row, Mapping) and isinstance(cell := cell_of(row, column.name), str):
            yield number, cell
