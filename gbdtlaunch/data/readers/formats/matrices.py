"""scipy's sparse matrices, as a column of sparse vectors beside their labels."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from ....common.errors import Refused
from ....common.executor import Shared
from ....config.values import SparseMatrix
from ..arrow_types import MAX_SPARSE_SIZE, sparse_vectors
from ..names import default_label_names
from . import frames
from .staged import Chunk, StagedReader

_CHUNK_CELLS = 2**19
_PAIR = "Pass (matrix, labels), with a label for each row."


def open_matrix(source: SparseMatrix, name: str, shared: Shared) -> StagedReader:
    matrix = source.matrix
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise Refused("it must be a 2-D matrix of real numbers", name, "Convert it to one.")
    rows, columns = matrix.shape
    if columns > MAX_SPARSE_SIZE:
        cause = f"it has more than the limit of {MAX_SPARSE_SIZE:,} columns"
        raise Refused(cause, name, "Hash the features into fewer.")
    labels = None if source.labels is None else _label_table(source.labels, rows, name)
    is_padded = matrix.format in ("bsr", "dia")  # blocks and diagonals are filled up with zeros
    matrix = matrix.tocsr()
    chunk_of_row = (matrix.indptr[:-1] + np.arange(rows)) // _CHUNK_CELLS
    cuts = [0, *(1 + np.flatnonzero(np.diff(chunk_of_row))).tolist(), rows]
    chunks = []
    for start, end in pairwise(cuts):
        part = matrix[start:end]  # a copy
        part.sum_duplicates()  # scipy treats duplicate entries as their sum
        if is_padded:
            part.eliminate_zeros()
        values = part.data.astype(np.float32 if part.dtype == np.float32 else np.float64)
        vectors = sparse_vectors(part.indptr, part.indices, values, columns)
        if labels is None:
            table = pa.table([vectors], ["features"])
        else:
            table = labels[start:end].append_column("features", vectors)
        chunks.append(Chunk.of(table, shared, name))
    return StagedReader(chunks)


def _label_table(labels: Any, rows: int, name: str) -> Any:
    """The labels as an Arrow table. A frame brings all its columns."""
    try:
        if hasattr(labels, "columns"):
            table = frames.as_stream(labels).read_all()
        else:
            column = labels if hasattr(labels, "dtype") else np.asarray(labels)
            columns = list(np.asarray(column).T) if np.ndim(column) == 2 else [column]
            cells = [pa.array(each, from_pandas=True) for each in columns]
            table = pa.table(cells, default_label_names(len(cells)))
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise Refused(f"the labels cannot be read ({error})", name, _PAIR) from error
    if len(table) != rows:
        raise Refused(f"there are {len(table):,} labels for {rows:,} rows", name, _PAIR)
    return table
