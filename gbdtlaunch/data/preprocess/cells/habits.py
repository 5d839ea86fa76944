"""How training settles an ambiguous cell, such as 45.500 or 03/04/2024.

Tables, dicts and requests all settle such a cell in this order: by the other cells of its column;
by the other columns, if their format visibly differs from training's; and by training's format.
"""

from collections.abc import Iterable, Set

from ..schema import Column

CHOICES = {"number": (".", ","), "date": ("dmy", "mdy")}
DOUBTS = {
    "number": "may have decimals or thousands, and no other cell tells",
    "date": "may have the day or the month first, and no other cell tells",
}


def trained(column: Column) -> str | None:
    """The column's decimal mark or order of dates in training, if it showed one."""
    return column.decimal or column.date_order


def habits_of(columns: Iterable[Column]) -> set[str]:
    return {habit for column in columns if (habit := trained(column))}


def as_in_training(column: Column, cell: str, habits: Set[str]) -> str | None:
    """The column's mark or order in training, or else the one that all other columns shared."""
    if own := trained(column):
        return own
    usual = habits & {*CHOICES[column.kind]}
    # A column that had only whole numbers may mean 1500 by 1.500, whatever the others had.
    if len(usual) != 1 or (usual == {"."} and "," not in cell):
        return None
    return next(iter(usual))
