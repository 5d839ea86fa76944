"""Some rows of a table, and the rows that could not be read."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .arrays import Array, Integers, Mask, offsets, only

if TYPE_CHECKING:
    from .formats.delimited.cells import Cells

# A row's key has its file's number in the high bits, and its place in the file in these low bits.
# Keys ascend through a table, and `Table.locate` turns one into a line number.
PLACE_BITS = 42
MAX_FAULTS = 20  # the most that one error lists


def row_keys(file: int, places: NDArray[np.integer]) -> Integers:
    return places.astype(np.int64) + (file << PLACE_BITS)


@dataclass(frozen=True)
class RowFault:
    key: int
    column: str | int  # a name in the table, or a position in the file
    cause: str
    remedy: str
    row: str | list[str | None]  # its text, or its cells
    index: int | None = None  # the row's index in its batch, as rows made by a step can share a key


@dataclass
class Batch:
    keys: Integers
    columns: dict[str, Array] = field(default_factory=dict)
    untyped: set[str] = field(default_factory=set)  # text columns whose type is not yet inferred
    # Columns that are known to hold numbers only, without decoding them.
    numeric: set[str] = field(default_factory=set)
    large: set[str] = field(default_factory=set)  # numeric columns with an integer beyond 2**24
    # By column, the matrices of features that need no decoding. `columns` may lack those.
    floats: dict[str, NDArray[np.float32]] = field(default_factory=dict)
    verbatim: dict[str, Array] = field(default_factory=dict)  # see `Request.verbatim`
    faults: list[RowFault] = field(default_factory=list)  # rows that are not among the keys
    skipped: Counter[str] = field(default_factory=Counter)  # lines that are not rows, by kind
    # The cells of a text file, which are cut into columns only when those are asked for.
    cells: "Cells | None" = None
    positions: Mapping[str, int] = field(default_factory=dict)  # in `cells`
    computed: set[str] = field(default_factory=set)  # the columns that are not the files' own
    # The rows whose computed columns could not be computed, and the first reasons.
    unusable: Mask | None = None
    unusable_faults: list[RowFault] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.keys)

    def column(self, name: str) -> Array:
        if name not in self.columns and self.cells:
            self.columns[name] = self.cells.column(self.positions[name])
        return self.columns[name]

    def replace_column(self, name: str, cells: Array) -> None:
        """Set a computed column, and forget what was known of any stored one of that name."""
        self.columns[name] = cells
        self.computed.add(name)
        if name in self.positions:
            self.positions = {n: place for n, place in self.positions.items() if n != name}
        self.untyped, self.numeric = self.untyped - {name}, self.numeric - {name}
        self.large = self.large - {name}

    def as_stored(self, name: str) -> Array:
        """A column as its file has it. In a text file, an empty cell has no value."""
        if name in self.verbatim:
            return self.verbatim[name]
        cells = self.column(name)
        return only(cells, np.diff(offsets(cells)) > 0) if name in self.untyped else cells

    def quoted_empty(self, name: str) -> Mask:
        """Which cells a text file writes as `""`.

        `column` cannot tell them from bare empty cells.
        """
        if self.cells and name in self.positions:
            return self.cells.quoted_empty(self.positions[name])
        return np.zeros(len(self), bool)

    @property
    def file(self) -> int:
        """The number of the first row's file."""
        return int(self.keys[0]) >> PLACE_BITS if len(self) else 0
