"""Lists of numbers, Spark's vectors and sparse rows, as a feature for each element."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...readers import arrays, arrow_types
from ...readers.arrays import Array, Integers, Mask


@dataclass(frozen=True)
class SparseRows:
    """Features in CSR form. A cell that is not stored is missing."""

    indptr: Integers  # row i has the cells from indptr[i] to indptr[i + 1]
    indices: NDArray[np.integer]
    values: NDArray[np.floating]
    width: int

    @staticmethod
    def of(matrix: NDArray[np.floating]) -> "SparseRows":
        is_stored = ~np.isnan(matrix)
        indptr = np.append(0, np.cumsum(is_stored.sum(axis=1)))
        return SparseRows(indptr, np.nonzero(is_stored)[1], matrix[is_stored], matrix.shape[1])

    def rows_with(self, cells: Mask) -> Mask:
        found = np.zeros(len(self.indptr) - 1, bool)
        found[np.searchsorted(self.indptr, np.flatnonzero(cells), side="right") - 1] = True
        return found

    def without(self, cells: Mask) -> "SparseRows":
        if not cells.any():
            return self
        indptr = self.indptr - np.searchsorted(np.flatnonzero(cells), self.indptr)
        return SparseRows(indptr, self.indices[~cells], self.values[~cells], self.width)

    def steps(self) -> NDArray[Any]:
        """How far each cell's index is past that of the one before it; 1 at the start of a row."""
        steps = np.ones(len(self.indices) + 1, self.indices.dtype)
        steps[1:-1] = np.diff(self.indices)
        steps[self.indptr] = 1
        return steps[:-1]

    def sorted(self) -> "SparseRows":
        rows = np.repeat(np.arange(len(self.indptr) - 1), np.diff(self.indptr))
        order = np.argsort(rows * self.width + self.indices, kind="stable")
        return SparseRows(self.indptr, self.indices[order], self.values[order], self.width)

    def as_csr(self) -> Any:
        from scipy.sparse import csr_matrix  # XGBoost predicts in place from no newer class

        with np.errstate(over="ignore"):  # such a row has a fault already
            values = self.values.astype(np.float32, copy=False)
        parts = values, self.indices.astype(np.int32, copy=False), self.indptr.astype(np.int32)
        return csr_matrix(parts, shape=(len(self.indptr) - 1, self.width))


def sizes(vectors: Array) -> tuple[Integers, Mask]:
    """Each row's number of elements, and whether it has a vector at all."""
    if not arrow_types.is_spark_vector(vectors.type):
        return _lengths(vectors), arrays.is_valid(vectors)
    _, size, _, stored = vectors.flatten()
    stated = arrays.floats(size, null=0).astype(np.int64)
    return np.where(_is_sparse(vectors), stated, _lengths(stored)), arrays.is_valid(vectors)


def elements(vectors: Array, size: int) -> tuple[NDArray[np.floating], Mask]:
    """The vectors as a dense matrix, and a mask of the rows that do not have `size` elements.

    An element that a sparse vector omits is 0, as it is to a model trained on dense ones.
    """
    lengths, valid = sizes(vectors)
    misfit, is_spark = valid & (lengths != size), arrow_types.is_spark_vector(vectors.type)
    lists = vectors.flatten()[3] if is_spark else vectors
    flat = arrow_types.simplified(pc.list_flatten(lists))
    numbers = arrays.floats(flat, np.float32 if flat.type == pa.float32() else np.float64)
    if not is_spark and valid.all() and not misfit.any():
        return numbers.reshape(len(vectors), size), misfit

    counts = _lengths(lists)
    rows = np.repeat(np.arange(len(vectors)), counts)
    places = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    if is_spark:
        is_sparse, indices = _is_sparse(vectors), vectors.flatten()[2]
        misfit |= is_sparse & (_lengths(indices) != counts)
        is_sparse &= ~misfit
        stated = pc.list_flatten(indices.filter(arrays.from_numpy(is_sparse)))
        places[is_sparse[rows]] = arrays.floats(stated, null=-1)
        misfit[rows[(places < 0) | (places >= size)]] = True
    matrix = np.zeros((len(vectors), size), numbers.dtype)
    kept = ~misfit[rows]
    matrix[rows[kept], places[kept]] = numbers[kept]
    matrix[~valid] = np.nan
    return matrix, misfit


def stored_elements(vectors: Array, size: int) -> tuple[SparseRows, Mask]:
    """The vectors as sparse rows, and a mask of those that do not fit `size`, which are left empty.

    An open vector states no size, as in libsvm. It fits any, so its indices may go past it.
    """
    lengths, valid = sizes(vectors)
    is_sparse, is_open = _is_sparse(vectors), forms(vectors) == arrow_types.OPEN
    misfit = valid & ~is_open & (lengths != size)
    indices = lists = vectors
    if arrow_types.is_spark_vector(vectors.type):
        _, _, indices, lists = vectors.flatten()
    counts = _lengths(lists)
    misfit |= is_sparse & (_lengths(indices) != counts)
    counts, is_sparse = np.where(misfit, 0, counts), is_sparse & ~misfit
    indptr = np.append(0, np.cumsum(counts))
    flat = _flattened(lists, ~misfit)
    numbers = arrays.floats(flat, np.float32 if flat.type == pa.float32() else np.float64)
    places = arrays.floats(_flattened(indices, is_sparse), np.int64, null=-1)
    if len(places) < len(numbers):  # a dense vector stores every element
        stated, places = places, np.arange(len(numbers)) - np.repeat(indptr[:-1], counts)
        places[np.repeat(is_sparse, counts)] = stated
    rows = SparseRows(indptr, places, numbers, size)
    misfit |= rows.rows_with(places < 0) | (rows.rows_with(places >= size) & ~is_open)
    return rows.without(np.repeat(misfit, counts)), misfit


def stored_zeros(vectors: Array) -> set[int]:
    """The indices at which any sparse vector stores an explicit 0."""
    if not arrow_types.is_spark_vector(vectors.type):
        return set()
    if arrays.floats(_flattened(vectors.flatten()[3], arrays.is_valid(vectors))).all():
        return set()
    rows, _ = stored_elements(vectors, int(sizes(vectors)[0].max()))
    return set(np.unique(rows.indices[rows.values == 0]).tolist())


def absent_zeros(rows: SparseRows, row_forms: NDArray[np.int8], in_training: Integers) -> Mask:
    """The cells whose 0 stands for an element that training would have left out.

    If training stored no 0, that is every 0. Otherwise a sparse row is taken at its word, while a
    dense one, which cannot leave anything out, keeps a 0 only at the elements `in_training`.
    """
    is_zero: Mask = rows.values == 0
    if len(in_training) and is_zero.any():
        is_zero &= np.repeat(row_forms == arrow_types.DENSE, np.diff(rows.indptr))
        is_zero[is_zero] = ~np.isin(rows.indices[is_zero], in_training)
    return is_zero


def forms(vectors: Array) -> NDArray[np.int8]:
    """Whether each row is SPARSE, DENSE or OPEN. A list, and a missing vector, are DENSE."""
    if not arrow_types.is_spark_vector(vectors.type):
        return np.full(len(vectors), arrow_types.DENSE, np.int8)
    return arrays.floats(vectors.flatten()[0], np.int8, null=arrow_types.DENSE)


def _flattened(lists: Array, wanted: Mask) -> Array:
    lists = lists if wanted.all() else lists.filter(arrays.from_numpy(wanted))
    return arrow_types.simplified(pc.list_flatten(lists))


def _lengths(lists: Array) -> Integers:
    return arrays.floats(pc.list_value_length(lists), null=0).astype(np.int64)


def _is_sparse(vectors: Array) -> Mask:
    return np.isin(forms(vectors), [arrow_types.SPARSE, arrow_types.OPEN])
