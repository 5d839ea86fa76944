"""The shard formats. Each extends its reader, which is in `runtime` since workers need it."""

import io
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np

from ....runtime.shards import readers
from ....runtime.shards.rows import Rows
from ....store import Storage
from ...preprocess.encoder import Block, as_csr, as_matrix
from ...readers import arrays
from ...readers.arrays import Array, Buffer
from ...readers.batch import Batch
from ..manifest import Shard, StoredFormatName
from .printing import csv_lines, libsvm_lines, line_ends

_PARSED_BYTES = 2**18


class ShardFormat(readers.ShardReader):
    """Writes and reads rows of one layout. Encoded rows are an Arrow array of each row's bytes."""

    name: ClassVar[StoredFormatName]  # as the manifest has it
    content_type: ClassVar[str | None] = (
        None  # None if SageMaker's built-in algorithm cannot read it
    )
    is_sparse: ClassVar[bool] = False  # whether missing cells are left out

    @abstractmethod
    def encode(self, blocks: Sequence[Block], batch: Batch) -> Array:
        """Encode a batch. `blocks` are its columns, in the layout's order."""

    @abstractmethod
    def split_rows(self, data: Buffer) -> Array:
        """Cut the bytes of whole rows into rows, without parsing or copying them."""

    @classmethod
    @abstractmethod
    def rows_between(cls, storage: Storage, shard: Shard, start: int, length: int) -> list[bytes]:
        """Read about `length` bytes from about `start`, and return the whole rows among them."""

    def count_missing(self, data: Buffer) -> int:
        """Count the cells that are stored as missing. A sparse format stores none."""
        return 0

    def parsed_bytes(self, rows: int, stored_bytes: int) -> int:
        """The most bytes that the features of some stored rows take once they are parsed."""
        # A sparse cell is parsed into 8 bytes, and is stored in 4 or more.
        return 2 * stored_bytes if self.is_sparse else 4 * rows * self.layout.features


class TextFormat(ShardFormat):
    """A format with a line for each row. A Dataset can be converted to one."""

    @abstractmethod
    def print_rows(self, rows: Rows) -> Array:
        """Encode rows that were read from another format."""

    def split_rows(self, data: Buffer) -> Array:
        return arrays.between(data, np.append(0, line_ends(data) + 1))

    @classmethod
    def rows_between(cls, storage: Storage, shard: Shard, start: int, length: int) -> list[bytes]:
        whole = storage.read_range(shard.path, start, length).split(b"\n")[bool(start) : -1]
        return [line + b"\n" for line in whole]


class Csv(readers.CsvReader, TextFormat):
    name = "csv"
    content_type = "text/csv"

    def encode(self, blocks: Sequence[Block], batch: Batch) -> Array:
        return csv_lines(blocks, batch)

    def parse(self, block: bytes) -> Rows:
        """Parse a stretch at a time, as short cells take twenty times their size meanwhile."""
        stretches = list(self.blocks(io.BytesIO(block), _PARSED_BYTES)) or [block]
        tables = [rows.table for rows in map(super().parse, stretches)]
        return Rows(self.layout, np.concatenate(tables))

    def print_rows(self, rows: Rows) -> Array:
        return csv_lines([rows.table], Batch(np.zeros(len(rows), np.int64)))

    def count_missing(self, data: Buffer) -> int:
        text = np.frombuffer(data, np.uint8)
        if text.max(initial=0) < ord("a"):  # no letters, which is quicker to tell than to count
            return 0
        return int(np.count_nonzero(text == ord("a")))  # only nan has one


class Binary(readers.BinaryReader, ShardFormat):
    name = "binary"

    def encode(self, blocks: Sequence[Block], batch: Batch) -> Array:
        matrix = np.ascontiguousarray(as_matrix(blocks, batch), self.CELL)
        return self.split_rows(matrix.reshape(-1).view(np.uint8).data)

    def split_rows(self, data: Buffer) -> Array:
        return arrays.between(data, np.arange(0, len(data) + 1, self.row_bytes))

    @classmethod
    def rows_between(cls, storage: Storage, shard: Shard, start: int, length: int) -> list[bytes]:
        size = shard.bytes // shard.rows
        start, length = start - start % size, max(size, length - length % size)
        data = storage.read_range(shard.path, start, length)
        return [data[at : at + size] for at in range(0, len(data), size)]

    def count_missing(self, data: Buffer) -> int:
        return int(np.count_nonzero(np.isnan(np.frombuffer(data, self.CELL))))


class Sparse(readers.SparseReader, ShardFormat):
    name = "sparse"
    is_sparse = True

    def encode(self, blocks: Sequence[Block], batch: Batch) -> Array:
        matrix = as_csr(blocks, batch)
        cells = np.empty(len(matrix.data), self.CELL)
        cells["column"], cells["value"] = matrix.indices, matrix.data
        return arrays.between(cells.view(np.uint8).data, matrix.indptr * cells.itemsize)

    def split_rows(self, data: Buffer) -> Array:
        return arrays.between(data, np.append(self.row_starts(data), len(data)))

    @classmethod
    def rows_between(cls, storage: Storage, shard: Shard, start: int, length: int) -> list[bytes]:
        size = cls.CELL.itemsize
        start, length = start - start % size, length + -length % size
        data = storage.read_range(shard.path, start, min(length, shard.bytes - start))
        cuts = cls.row_starts(data).tolist()
        if start + length >= shard.bytes:
            cuts.append(len(data))
        return [data[at:end] for at, end in pairwise(cuts)]


@dataclass(frozen=True)
class Libsvm(readers.LibsvmReader, TextFormat):
    name = "libsvm"
    content_type = "text/libsvm"
    is_sparse = True

    padded: bool = False  # whether to end each row with a 0 past the last feature

    def encode(self, blocks: Sequence[Block], batch: Batch) -> Array:
        sparse = Sparse(self.layout)
        return self.print_rows(sparse.parse(bytes(arrays.content(sparse.encode(blocks, batch)))))

    def print_rows(self, rows: Rows) -> Array:
        return libsvm_lines(rows, f" {self.layout.features}:0\n" if self.padded else "\n")


_ALL: list[type[ShardFormat]] = [Csv, Binary, Sparse, Libsvm]
FORMATS = {each.name: each for each in _ALL}


def format_of(shard: Shard) -> type[ShardFormat]:
    [found] = (each for each in _ALL if shard.path.endswith(each.suffix))
    return found
