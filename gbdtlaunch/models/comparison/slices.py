"""Divide rows into slices by a column: one for each value, or tenths of a column of numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...common.errors import Refused
from ...data.preprocess.cells.words import without_point_zero
from ...data.readers.arrays import Array
from ...data.readers.spellings import Markers
from .row_file import Records, RowFile

CELL = np.dtype([("code", "i2"), ("number", "f8")])
MOST_SLICES = 1000
_MOST_FRACTIONS = 20  # more distinct numbers than this are amounts, unless all are whole
_RANGES, _SAMPLED = 10, 2**16
_MISSING = -1


class Slicer:
    """Reads the cells of the `position`-th `--by` column, and then says what its slices are."""

    def __init__(self, column: str, position: int, markers: Markers) -> None:
        self.column, self._position, self._markers = column, position, markers
        self._codes: dict[str, int] = {}
        self._is_numeric = self._is_whole = True

    def read(self, cells: Array) -> Records:
        text = pl.Series(cells).str.strip_chars()
        numbers, lower = text.cast(pl.Float64, strict=False), text.str.to_lowercase()
        is_number = numbers.is_finite().fill_null(False)
        self._is_numeric &= bool((is_number | lower.is_in(list(self._markers.among_values))).all())
        self._is_whole &= bool((numbers.filter(is_number) % 1 == 0).all())
        found = np.empty(len(text), CELL)
        found["number"] = np.where(is_number.to_numpy(), numbers.to_numpy(), np.nan)
        found["code"] = _MISSING
        if len(self._codes) <= MOST_SLICES:
            words = text.filter(~lower.is_in(list(self._markers.among_words))).unique()
            codes = {word: self._code(word) for word in words.head(2 * MOST_SLICES + 2)}
            coded = text.replace_strict(codes, default=_MISSING, return_dtype=pl.Int16)
            found["code"] = coded.fill_null(_MISSING).to_numpy()
        if len(self._codes) > MOST_SLICES and not self._is_numeric:
            cause = f"a column of text may have at most {MOST_SLICES:,} values, and this has more"
            raise Refused(cause, f"--by {self.column}", "Choose a coarser column.")
        return found

    def _code(self, word: str) -> int:
        return self._codes.setdefault(without_point_zero(word), len(self._codes))

    def slices(self, rows: RowFile) -> tuple[Callable[[Records], NDArray[Any]], list[str | None]]:
        """A function that numbers each row's slice, and their names. The last is that of -1."""
        if not self._is_numeric or len(self._codes) <= (
            MOST_SLICES if self._is_whole else _MOST_FRACTIONS
        ):
            return lambda block: block["by"][:, self._position]["code"], [*self._codes, None]
        edges = self._edges(rows)

        def ranges(block: Records) -> NDArray[Any]:
            numbers = self._numbers(block)
            return np.where(np.isnan(numbers), _MISSING, edges.searchsorted(numbers, side="right"))

        ends = [np.format_float_positional(each, trim="-") for each in edges]
        names = [f"[{a}, {b})" for a, b in zip(["-inf", *ends], [*ends, "inf"], strict=True)]
        return ranges, [*names, None]

    def _numbers(self, block: Records) -> NDArray[np.float64]:
        return np.asarray(block["by"][:, self._position]["number"])

    def _edges(self, rows: RowFile) -> NDArray[np.float64]:
        """The deciles of a sample of the rows, rounded as far as keeps them apart."""
        random, share = np.random.default_rng(0), _SAMPLED / rows.rows
        blocks = map(self._numbers, rows.blocks())
        sample = np.concatenate([each[random.random(len(each)) < share] for each in blocks])
        if not len(sample := sample[~np.isnan(sample)]):
            return np.empty(0)
        edges = np.unique(np.quantile(sample, np.arange(1, _RANGES) / _RANGES, method="higher"))
        if len(edges) == 1:
            return np.asarray(edges)
        return np.asarray(edges.round(1 - int(np.floor(np.log10(np.diff(edges).min())))) + 0.0)
