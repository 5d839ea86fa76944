"""Sparse shards -> their rows, with only the stored cells.

A binary one is a run of cells, each a column number and a value. The columns before the features
are always stored, so a row starts wherever the column is 0.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import libsvm

Csr: TypeAlias = Any  # scipy's csr_matrix, which is slow to import

CELL = np.dtype([("column", "<u4"), ("value", "<f4")])
PAIRS, LIBSVM = ".sparse", ".libsvm"  # the suffixes of shards


@dataclass(frozen=True)
class SparseTable:
    leading: NDArray[np.float32]  # the columns before the features, label first
    features: Csr

    def __len__(self) -> int:
        return len(self.leading)

    def __getitem__(self, rows: NDArray[np.bool_]) -> "SparseTable":
        return SparseTable(self.leading[rows], self.features[rows])


def csr(indptr: Any, indices: Any, values: Any, columns: int) -> Csr:
    from scipy.sparse import csr_matrix

    kind = np.int32 if len(values) < 2**31 else np.int64
    parts = values, indices.astype(kind, copy=False), indptr.astype(kind, copy=False)
    return csr_matrix(parts, shape=(len(indptr) - 1, columns))


def row_starts(data: bytes | memoryview) -> NDArray[np.int64]:
    """The byte offset of each row that starts in `data`, which is whole cells of a binary shard."""
    return CELL.itemsize * np.flatnonzero(np.frombuffer(data, CELL)["column"] == 0)


def pair_blocks(file: BinaryIO, size: int) -> Iterator[bytes]:
    """Whole rows of a binary shard."""
    file.seek(0)
    waiting = b""
    while block := file.read(size - size % CELL.itemsize):
        waiting += block
        starts = row_starts(memoryview(waiting)[: len(waiting) - len(waiting) % CELL.itemsize])
        if len(starts) > 1:
            yield waiting[: starts[-1]]
            waiting = waiting[starts[-1] :]
    if waiting:
        yield waiting


def parser(name: str, columns: int, leading: int) -> Callable[[bytes], SparseTable]:
    """The parser of this shard's blocks. Damage raises ValueError or IndexError."""
    parse = _from_libsvm if name.endswith(LIBSVM) else _from_pairs
    return partial(parse, features=columns - leading, leading=leading)


def _from_pairs(block: bytes, features: int, leading: int) -> SparseTable:
    cells = np.frombuffer(block, CELL)
    columns, values = cells["column"], cells["value"]
    starts, is_feature = np.flatnonzero(columns == 0), columns >= leading
    indices = columns[is_feature] - np.uint32(leading)
    indptr = np.append(starts, len(cells)) - leading * np.arange(len(starts) + 1)
    # XGBoost and scipy trust these numbers, and the checksum is known only at the shard's end.
    is_whole = indptr[0] == 0 and indptr[-1] == len(indices) and (np.diff(indptr) >= 0).all()
    if not is_whole or (indices >= features).any():
        raise ValueError("the cells are not whole rows")
    first = values[starts[:, None] + np.arange(leading)]
    return SparseTable(first, csr(indptr, indices, values[is_feature], features))


def _from_libsvm(block: bytes, features: int, leading: int) -> SparseTable:
    lines = libsvm.parse(block, libsvm.Layout.of(block[: block.index(b"\n")]))
    rows = len(lines.indptr) - 1
    first = np.column_stack(lines.leading).astype(np.float32).reshape(rows, leading)
    kept = lines.indices < features  # past them is the column that evens out the shards' widths
    indptr = lines.indptr - np.searchsorted(np.flatnonzero(~kept), lines.indptr)
    return SparseTable(first, csr(indptr, lines.indices[kept], lines.values[kept], features))
