"""A cache of encoded categories, booleans and dates, to speed up single-row predictions.

Decoding a column costs as much for one row as for hundreds. A cell's features depend on that cell
alone, so cached ones are exact.
"""

import datetime
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from ...data.preprocess.cells.decoder import Decoder
from ...data.preprocess.schema import Column, Schema
from .rows import Row

_KINDS = ("text", "boolean", "date")
_TYPES = (str, bool, int, datetime.date)  # types whose equal values always encode alike
_MOST_CELLS, _MOST_CHARACTERS = 2**14, 100


class CellCache:
    """Encoded cells. It is thread-safe, since each access is a single dict operation."""

    def __init__(self, schema: Schema) -> None:
        self._places = {c.name: schema.positions[c.name] for c in schema.inputs if c.kind in _KINDS}
        for derived in schema.derived_inputs:  # it may have a cell's name, and depend on others
            self._places.pop(derived.name, None)
        if schema.is_sparse:
            self._places.clear()
        self._features: dict[Hashable, NDArray[np.float32]] = {}

    def keys(self, rows: Sequence[Row], columns: Sequence[Column]) -> dict[str, Hashable]:
        """The cache key of each cacheable cell, by column.

        Empty unless there is exactly one row.
        """
        if len(rows) != 1 or not isinstance(row := rows[0], Mapping):
            return {}
        cells = ((column, row.get(column.name)) for column in columns)
        return {
            column.name: (column.name, column.date_order, type(cell), cell)
            for column, cell in cells
            if column.name in self._places and type(cell) in _TYPES
            if not isinstance(cell, str) or len(cell) <= _MOST_CHARACTERS
        }

    def recall(self, keys: Mapping[str, Hashable]) -> dict[str, NDArray[np.float32]]:
        found = ((name, self._features.get(key)) for name, key in keys.items())
        return {name: features for name, features in found if features is not None}

    def keep(
        self, keys: Mapping[str, Hashable], decoder: Decoder, matrix: NDArray[np.float32]
    ) -> None:
        """Cache a row's cells, except any with a fault or notice, which must be repeated."""
        if decoder.faults:
            return
        if len(self._features) > _MOST_CELLS:
            self._features.clear()
        for name in keys.keys() - {*decoder.batch.floats, *decoder.unseen, *decoder.respelled}:
            self._features[keys[name]] = matrix[:, self._places[name]].copy()
