"""Parquet files, whose ranges are runs of row groups."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from ....common.errors import Refused
from ...sources.files import Content
from .. import arrays, base
from ..arrays import Array, Integers
from ..arrow_types import Leaf
from ..base import Range, Reader, Request
from ..batch import Batch, row_keys
from . import typed

MAGIC = (b"PAR1", b"PARE")
_STRINGS = ("string", "large_string", "string_view", "binary")
# The microseconds that Arrow adds to an INT96 by taking its negative day and time as unsigned.
_WRAPPING_ERROR = (2**32 * 86_400 * 10**6 + 2**64 // 1000) % 2**64
_WRAPPED = tuple(_WRAPPING_ERROR - 2**63 - days * 86_400 * 10**6 for days in (2_440_588, 0))
_BATCH_BYTES = 32 * 2**20  # limits a batch's rows when strings or vectors are long


class ParquetReader(Reader):
    def __init__(self, content: Content) -> None:
        self._content, self._metadata = content, None
        with self._open() as file:
            self._metadata, self._columns = file.metadata, typed.Columns.of(file.schema_arrow)
            stored = zip(file.column_paths, parquet.ParquetSchema(file.metadata), strict=True)
            self._int96 = frozenset(tuple(p) for p, c in stored if c.physical_type == "INT96")
        self._columns.check(content.name)
        self.names, self.leaves = self._columns.names, self._columns.leaves
        self.width, self.index = len(self._columns.names), self._columns.index
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        self._groups = [(group.num_rows, group.total_byte_size) for group in groups]
        self._firsts = list(accumulate((rows for rows, _ in self._groups), initial=1))

    @contextmanager
    def _open(self, dictionaries: Sequence[int] = ()) -> Iterator[Any]:
        try:
            with self._content.open_arrow() as source:
                file = parquet.ParquetReader()
                file.open(
                    source,
                    metadata=self._metadata,
                    read_dictionary=dictionaries or None,
                    buffer_size=2**20,
                    pre_buffer=False,
                    # In nanoseconds, which is the default, years past 2262 wrap around.
                    coerce_int96_timestamp_unit="us",
                    page_checksum_verification=True,
                )
                yield file
        except (pa.ArrowException, OSError, UnicodeError) as error:
            cause = f"the Parquet file is damaged, or Arrow cannot read it ({str(error).strip()})"
            remedy = "Get an undamaged copy, or write it again with the usual settings."
            raise Refused(cause, self._content.name, remedy) from error
        finally:
            self._content.check_unchanged()

    @property
    def layout(self) -> Hashable:
        return self._columns, self._int96

    def ranges(self, file: int) -> list[Range]:
        found: list[Range] = []
        for number, (rows, size) in enumerate(self._groups):
            size = max(size, 2 * rows * self.width)  # few bytes can decode to many cells
            if found and found[-1].bytes + size <= 2 * base.SPLIT_BYTES:
                found[-1].end, found[-1].bytes = number + 1, found[-1].bytes + size
            elif rows:
                found.append(Range(file, number, number + 1, size))
        return found

    def read(self, run: Sequence[tuple[Self, Range]], request: Request) -> Iterator[Batch]:
        return self._read(run, request, base.batch_rows(len(request.columns)))

    def head(self, file: int, request: Request) -> Batch | None:
        run = [(self, first) for first in self.ranges(file)[:1]]
        return next(self._read(run, request, typed.HEAD_ROWS), None)

    def _read(
        self, run: Sequence[tuple[Self, Range]], request: Request, rows: int
    ) -> Iterator[Batch]:
        """Read batches, joining those of small files first to amortise the cost of each column."""
        wanted = {name: self.leaves[position] for name, position in request.columns.items()}
        decoded = (
            leaf for name, leaf in wanted.items() if not typed.is_skimmed(name, leaf, request)
        )
        indices, strings = self._physical({leaf.path: leaf for leaf in decoded})
        strings = [n for n in strings if all(r.is_dictionary(part, n) for r, part in run)]
        times = [name for name, leaf in wanted.items() if leaf.path in self._int96]
        waiting, keys, size = [], [], 0
        for number, (reader, part) in enumerate(run, 1):
            for batch, its_keys, is_last in reader.batches(part, rows, indices, strings):
                waiting.append(batch)
                keys.append(its_keys)
                size += len(its_keys)
                if not is_last or number == len(run) or 2 * size > rows:
                    joined = pa.concat_batches(waiting) if len(waiting) > 1 else batch
                    ours = typed.as_batch(joined, np.concatenate(keys), wanted, request)
                    ours.columns |= {name: _unwrapped(ours.columns[name]) for name in times}
                    yield ours
                    waiting, keys, size = [], [], 0

    def batches(
        self, part: Range, rows: int, indices: list[int], dictionaries: list[int]
    ) -> Iterator[tuple[Any, Integers, bool]]:
        """Arrow's batches, their keys, and whether each is the last. Rows are numbered from 1."""
        place, end = self._firsts[part.start], self._firsts[part.end]
        row_bytes = sum(size for _, size in self._groups[part.start : part.end]) / (end - place)
        rows = max(1, min(rows, int(_BATCH_BYTES / max(row_bytes, 1))))
        with self._open(dictionaries) as file:
            groups = list(range(part.start, part.end))
            for batch in file.iter_batches(rows, groups, indices, use_threads=False):
                keys = row_keys(part.file, np.arange(place, place + len(batch)))
                place += len(batch)
                yield batch, keys, place == end
            if place != end:
                raise pa.ArrowInvalid("its row groups do not hold the rows that it says")

    def is_dictionary(self, part: Range, column: int) -> bool:
        """Whether to read strings as a dictionary.

        Arrow would have to hash those that are stored without one, as ids often are. It cannot read
        the delta encodings, which Spark and Trino use, that way at all.
        """
        assert self._metadata
        groups = map(self._metadata.row_group, range(part.start, part.end))
        chunks = (" ".join(group.column(column).encodings) for group in groups)
        return all("DICTIONARY" in encodings and "DELTA" not in encodings for encodings in chunks)

    def _physical(self, leaves: dict[tuple[str, ...], Leaf]) -> tuple[list[int], list[int]]:
        """The indices of the Parquet columns that store these leaves, and of the string ones."""
        indices, strings = [], []
        with self._open() as file:
            paths = list(map(tuple, file.column_paths))
        for index, path in enumerate(paths):
            if any(path[:length] in leaves for length in range(1, len(path) + 1)):
                indices.append(index)
            if len(path) == 1 and path in leaves and leaves[path].type_name in _STRINGS:
                strings.append(index)
        return indices, strings


def _unwrapped(timestamps: Array) -> Array:
    """Undo the overflow of Spark's INT96 after the year 287,000, which Arrow reads as negative."""
    ticks = arrays.to_numpy(timestamps, np.int64)
    if not (is_wrapped := (_WRAPPED[0] < ticks) & (ticks < _WRAPPED[1])).any():
        return timestamps
    corrected = arrays.from_numpy(ticks - is_wrapped * _WRAPPING_ERROR, arrays.is_valid(timestamps))
    return corrected.view(timestamps.type)
