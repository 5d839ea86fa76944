"""Rows of one width, as text. A column is cut from them only when it is asked for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ... import arrays
from ...arrays import Array, Integers, Mask
from . import grammar
from .bits import Bits
from .records import QUOTE, Block, Syntax, cut_regular, records

_LARGEST_EXACT = int.from_bytes(b"16777216", "big")  # 2**24: past it, float32 skips integers
_CAST_CELLS = 2**18  # parsed at once, with some 40 bytes of temporary arrays for each
_SELECT_COST = 8  # the cost of finding one separator by rank, relative to listing it


@dataclass(frozen=True)
class PlainColumns:
    """Which columns need no parsing."""

    plain: Mask  # every cell is a plain number or a missing marker
    large: Mask  # some cell's integer part is beyond 2**24
    has_markers: bool


class Cells:
    def __init__(self, block: Block, width: int, syntax: Syntax) -> None:
        self.data, self.width, self.rows = block.data, width, len(block.ends)
        self._separators, self._ends, self.syntax = block.separators, block.ends, syntax
        self._text, self._has_quotes = np.frombuffer(block.data, np.uint8), block.has_quotes
        self._selected = 0
        self._before: dict[int, Integers] = {}
        self._markers: tuple[Integers, Integers] | None = None
        # These are slow to find, and in Python 3.11 all threads share a `cached_property`'s lock.
        self._listed: NDArray[Any] | None = None
        self._marked: Cells | None = None

    @classmethod
    def of(cls, data: bytes, width: int, syntax: Syntax) -> Self:
        block = cut_regular(data, syntax)
        assert block
        return cls(block, width, syntax)

    @cached_property
    def lines(self) -> Array:
        return arrays.between(self.data, np.append(0, self._ends))

    def column(self, position: int, rows: Integers | None = None) -> Array:
        starts, ends = self.before(position, rows) + 1, self.before(position + 1, rows)
        if not self._has_quotes or not (quoted := self._text[starts] == QUOTE).any():
            return arrays.spans(self.data, starts, ends)
        cells = arrays.spans(self.data, starts + quoted, ends - quoted)
        if b'"' not in arrays.content(cells).tobytes():
            return cells
        return pc.replace_substring(cells, '""', '"')

    def quoted_empty(self, position: int) -> Mask:
        """Which cells of a column are written as `""`."""
        if not self._has_quotes:
            return np.zeros(self.rows, bool)
        starts, ends = self.before(position) + 1, self.before(position + 1)
        return np.asarray((ends - starts == 2) & (self._text[starts] == QUOTE))

    def row(self, index: int) -> list[str | None]:
        line = self.data[self._ends[index - 1] if index else 0 : self._ends[index]]
        [record] = records(line, Syntax(self.syntax.delimiter))
        return [cell.decode() or None for cell in record.cells]

    def span(self, first: int, last: int, end: str) -> Array:
        """Each row's text for adjacent plain columns, joined by commas and followed by `end`."""
        cells = self._with_nan or self
        is_line_end = end == "\n" and last == self.width - 1
        if is_line_end and not first:
            text = cells.lines
        else:
            ends = cells.before(last + 1) + is_line_end
            text = arrays.spans(cells.data, cells.before(first) + 1, ends)
        if first < last and self.syntax.delimiter != b",":
            commas = arrays.content(text).tobytes().replace(self.syntax.delimiter, b",")
            text = arrays.between(commas, arrays.offsets(text))
        return text if is_line_end or not end else arrays.join([text, arrays.strings([end])[0]])

    def floats(self, positions: Sequence[int]) -> NDArray[np.float32]:
        """Parse plain columns as floats, with one cast for each stretch of rows.

        The text is viewed as one array of cells and separators, all of them null but those wanted.
        """
        if marked := self._with_nan:
            return marked.floats(positions)
        step = max(1, _CAST_CELLS // self.width)
        wanted = np.zeros(2 * self.width, bool)
        wanted[(columns := 2 * np.array(positions))] = True
        valid = np.packbits(np.tile(wanted, min(step, self.rows)), bitorder="little")
        table, starts = np.empty((self.rows, len(columns)), np.float32), np.append(0, self._ends)
        for first in range(0, self.rows, step):
            start, end = starts[first], starts[min(first + step, self.rows)]
            separators = self._separators().positions_between(start, end)
            offsets = np.empty(2 * len(separators) + 1, np.int32)
            offsets[0], offsets[1::2], offsets[2::2] = start, separators, separators + 1
            buffers = [pa.py_buffer(each) for each in (valid, offsets, self.data)]
            text = pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)
            parsed = arrays.to_numpy(text.cast(pa.float32()), np.float32)
            table[first : first + step] = parsed.reshape(-1, 2 * self.width).take(columns, axis=1)
        return table

    def plain_columns(self, markers: Collection[str]) -> PlainColumns:
        """Find the columns of plain numbers and `markers`. A marker must match exactly."""
        irregular, long_wholes = grammar.irregular_cells(self._text, self._separators())
        plain, large = np.ones(self.width, bool), np.zeros(self.width, bool)
        if irregular:
            is_odd = self._ended_by(irregular).reshape(self.rows, self.width)
            odd = np.flatnonzero(is_odd.any(axis=0))
            # Test each column's first odd cell, which rules out most text columns cheaply.
            firsts = is_odd.argmax(axis=0)[odd] * self.width + odd
            order = np.argsort(firsts)
            plain[odd[order]] = self._are_among(firsts[order], markers)
            if plain[odd].any():
                ranks = np.flatnonzero(is_odd & plain)
                plain[ranks[~self._are_among(ranks, markers)] % self.width] = False
                if len(ranks := ranks[plain[ranks % self.width]]):
                    self._markers = self._locate(ranks - 1) + 1, self._locate(ranks)
        if long_wholes:  # their last digits are compared as text
            ends = long_wholes.positions()
            last_eight = sliding_window_view(self._text, 8)[ends - 8].view(">u8")[:, 0]
            ends = ends[(self._text[ends - 9] - ord("1") < 9) | (last_eight > _LARGEST_EXACT)]
            large[self._separators().count_before(ends) % self.width] = True
        return PlainColumns(plain, large & plain, self._markers is not None)

    def _ended_by(self, separators: Bits) -> Mask:
        """Which cells end at these separators. For a few, the others need not be listed."""
        if separators.count() * _SELECT_COST >= self.rows * self.width:
            return separators.has(self.all_separators)
        is_ended = np.zeros(self.rows * self.width, bool)
        is_ended[self._separators().count_before(separators.positions())] = True
        return is_ended

    def _are_among(self, ranks: Integers, words: Collection[str]) -> Mask:
        cells = arrays.spans(self.data, self._locate(ranks - 1) + 1, self._locate(ranks))
        return arrays.is_true(pc.is_in(cells, arrays.strings(list(words))))

    @property
    def _with_nan(self) -> "Cells | None":
        """A copy with `nan` for each missing marker, or None if `plain_columns` found none."""
        if self._markers is not None and self._marked is None:
            starts, ends = self._markers
            kept = arrays.spans(self.data, np.append(0, ends), np.append(starts, len(self.data)))
            joined = arrays.content(arrays.join([kept, arrays.strings(["nan"])[0]]))
            self._marked = Cells.of(joined[: -len("nan")].tobytes(), self.width, self.syntax)
        return self._marked

    @property
    def all_separators(self) -> NDArray[Any]:
        if self._listed is None:
            self._listed = self._separators().positions()
        return self._listed

    def before(self, position: int, rows: Integers | None = None) -> Integers:
        """Each row's offset of the separator before a column; -1 for the block's first cell."""
        if position in (0, self.width):
            ends = self._ends if position else np.append(0, self._ends)[:-1]
            return (ends if rows is None else ends[rows]) - 1
        if rows is not None:
            return self._locate(rows * self.width + position - 1)
        if self._listed is not None:
            return self.all_separators[position - 1 :: self.width]
        if position not in self._before:
            if position == 1 and not self._has_quotes:  # the label's end, in most plain tables
                self._before[position] = self._first_delimiters()
            else:
                self._before[position] = self.before(position, np.arange(self.rows))
        return self._before[position]

    def _first_delimiters(self) -> Integers:
        """Each row's first delimiter, found without reading the rest of the row."""
        found = pc.find_substring(self.lines, self.syntax.delimiter)
        within_rows: NDArray[np.int32] = arrays.to_numpy(found, np.int32)
        return self.before(0) + 1 + within_rows

    def _locate(self, ranks: Integers) -> Integers:
        self._selected += len(ranks)
        if self._listed is None and self._selected * _SELECT_COST < self.rows * self.width:
            found = self._separators().select(np.maximum(ranks, 0))
        else:
            found = self.all_separators[ranks]
        return np.where(ranks < 0, -1, found)
