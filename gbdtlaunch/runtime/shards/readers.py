"""A reader for each shard format. `data.datasets.shards.formats` adds the writing."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO, ClassVar

import numpy as np
from numpy.typing import NDArray

from ..util.files import reuse_freed_memory
from . import libsvm
from .layout import RowLayout
from .rows import CsrRows, Rows
from .spans import cast_spans


@dataclass(frozen=True)
class ShardReader(ABC):
    """Turns the bytes of a shard into rows of a known layout."""

    suffix: ClassVar[str]
    layout: RowLayout

    @abstractmethod
    def blocks(self, file: BinaryIO, size: int) -> Iterator[bytes]:
        """Read the file in blocks of whole rows, of about `size` bytes each."""

    @abstractmethod
    def parse(self, block: bytes) -> Rows:
        """Parse whole rows. Anything else raises ValueError or IndexError."""


class LineReader(ShardReader):
    """Reads a text format, in which a row is a line."""

    def blocks(self, file: BinaryIO, size: int) -> Iterator[bytes]:
        reuse_freed_memory(15 * size)
        while block := file.read(size):
            yield block if block.endswith(b"\n") else block + file.readline()


class CsvReader(LineReader):
    """Comma-separated numbers with no header, and `nan` for a missing value."""

    suffix = ".csv"

    def parse(self, block: bytes) -> Rows:
        """This takes two thirds of the time of Arrow's CSV reader."""
        text = np.frombuffer(block, np.uint8)
        separators = np.flatnonzero((text == ord(",")) | (text == ord("\n")))
        starts = np.append(0, separators + 1)[:-1]
        cells = cast_spans(block, starts, separators, np.float32)
        return Rows(self.layout, cells.reshape(-1, self.layout.width))


class LibsvmReader(LineReader):
    """Lines of `label[:weight] [qid:n] index:value ...`."""

    suffix = ".libsvm"

    def parse(self, block: bytes) -> Rows:
        layout = self.layout
        lines = libsvm.parse(block, libsvm.Layout(layout.has_weight, layout.has_group))
        rows = len(lines.indptr) - 1
        leading = np.column_stack(lines.leading).astype(np.float32).reshape(rows, layout.leading)
        # A cell past the last feature is padding, which gives every shard the same width.
        kept = lines.indices < layout.features
        indptr = lines.indptr - np.searchsorted(np.flatnonzero(~kept), lines.indptr)
        return CsrRows.of(layout, leading, indptr, lines.indices[kept], lines.values[kept])


class BinaryReader(ShardReader):
    """Rows of little-endian float32, with no header."""

    suffix = ".f32"
    CELL = np.dtype("<f4")

    @property
    def row_bytes(self) -> int:
        return self.CELL.itemsize * self.layout.width

    def blocks(self, file: BinaryIO, size: int) -> Iterator[bytes]:
        return iter(partial(file.read, max(1, size // self.row_bytes) * self.row_bytes), b"")

    def parse(self, block: bytes) -> Rows:
        return Rows(self.layout, np.frombuffer(block, self.CELL).reshape(-1, self.layout.width))


class SparseReader(ShardReader):
    """A column number and a value for each cell that is not missing.

    The label is never missing, so a row starts wherever the column number is 0.
    """

    suffix = ".sparse"
    CELL = np.dtype([("column", "<u4"), ("value", "<f4")])

    @classmethod
    def row_starts(cls, data: bytes | memoryview) -> NDArray[np.int64]:
        """The byte offset of each row that starts in `data`, which must begin at a cell."""
        cells = np.frombuffer(data, cls.CELL, len(data) // cls.CELL.itemsize)
        return cls.CELL.itemsize * np.flatnonzero(cells["column"] == 0)

    def blocks(self, file: BinaryIO, size: int) -> Iterator[bytes]:
        waiting = b""
        while block := file.read(size - size % self.CELL.itemsize):
            waiting += block
            if len(starts := self.row_starts(waiting)) > 1:
                yield waiting[: starts[-1]]
                waiting = waiting[starts[-1] :]
        if waiting:
            yield waiting

    def parse(self, block: bytes) -> Rows:
        cells, leading = np.frombuffer(block, self.CELL), self.layout.leading
        columns, values = cells["column"], cells["value"]
        starts, is_feature = np.flatnonzero(columns == 0), columns >= leading
        indices = columns[is_feature] - np.uint32(leading)
        indptr = np.append(starts, len(cells)) - leading * np.arange(len(starts) + 1)
        # XGBoost and scipy trust these numbers, and the checksum is known only at the shard's end.
        is_whole = indptr[0] == 0 and indptr[-1] == len(indices) and (np.diff(indptr) >= 0).all()
        if not is_whole or (indices >= self.layout.features).any():
            raise ValueError("the cells are not whole rows")
        table = values[starts[:, None] + np.arange(leading)]
        return CsrRows.of(self.layout, table, indptr, indices, values[is_feature])


READERS: list[type[ShardReader]] = [CsvReader, BinaryReader, SparseReader, LibsvmReader]


def reader_for(name: str, layout: RowLayout) -> ShardReader:
    """Choose the reader by the suffix of a shard's name."""
    [reader] = (each for each in READERS if name.endswith(each.suffix))
    return reader(layout)
