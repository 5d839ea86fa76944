"""Columns that are copied from a table to its predictions, as they are stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ...common.errors import Refused
from . import arrow_types
from .arrays import Array
from .batch import Batch
from .names import find_column
from .table import Table

FLAG = "--carry"


@dataclass(frozen=True)
class Carried:
    name: str
    type: Any  # the Arrow type, the same for every file

    def read(self, batch: Batch) -> Array:
        cells = batch.as_stored(self.name)
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        return cells if cells.type == self.type else cells.cast(self.type)


def find_carried(table: Table, columns: Sequence[str | int], may_lack: bool) -> list[Carried]:
    """Resolve the `--carry` columns. With `may_lack`, a file that lacks one gets nulls."""
    names = [table.names[find_column(c, table.names, len(table.names), FLAG)] for c in columns]
    return [Carried(name, _common_type(table, name, may_lack)) for name in dict.fromkeys(names)]


def _common_type(table: Table, name: str, may_lack: bool) -> Any:
    """The type that every file gives the column, or else text."""
    found = set()
    for part in table.parts:
        if name in part.positions:
            found |= part.reader.types(part.positions[name])
        elif name in part.file.partition:
            found.add(pa.string())
        elif not (
            may_lack or part.file.allows_missing_columns or part.reader.allows_missing_columns
        ):
            remedy = f"Add the column, pass --union-columns, or leave it out of {FLAG}."
            raise Refused(f"it has no column {name!r}", part.file.name, remedy)
    if None in found:
        raise Refused(f"{name!r} holds Python objects", FLAG, "Convert the column to text.")
    found = {kind.value_type if pa.types.is_dictionary(kind) else kind for kind in found}
    found.discard(pa.null())
    if len(found) == 1:
        return found.pop()
    if any(arrow_types.stored_as(kind) in ("vector", None) for kind in found):
        cause = f"{name!r} has several types: {', '.join(sorted(map(str, found)))}"
        raise Refused(cause, FLAG, "Store the column with one type, or leave it out.")
    return pa.string()
