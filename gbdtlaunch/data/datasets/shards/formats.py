"""How a shard stores its rows: as CSV, which the built-in algorithm needs, as floats, or sparse."""

import io
from collections.abc import Sequence
from itertools import groupby
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from ....runtime.shards import sparse
from ...preprocess.encoder import Block, Span, as_csr, as_matrix
from ...readers import arrays
from ...readers.arrays import Array, Buffer, Integers
from ...readers.batch import Batch
from ...readers.formats.delimited.bits import Bits


class Codec(Protocol):
    """Rows are passed around as an Arrow array of their bytes."""

    def encode(self, blocks: Sequence[Block], batch: Batch) -> Array: ...

    def rows(self, data: Buffer, columns: int) -> Array: ...

    def missing(self, data: Buffer) -> int:
        """How many cells are."""


class Csv:
    def encode(self, blocks: Sequence[Block], batch: Batch) -> Array:
        """Numbers that were text keep their digits, and runs of them are copied whole."""
        runs: list[list[Block]] = []
        for is_span, alike in groupby(blocks, lambda block: isinstance(block, Span)):
            run = list(alike)
            runs += [[span] for span in run] if is_span else [run]
        *others, last = runs
        columns = [each for run in others for each in _printed(run, batch, "")]
        columns += _printed(last, batch, "\n")
        return arrays.join(columns, ",", null="nan") if len(columns) > 1 else columns[0]

    def rows(self, data: Buffer, columns: int) -> Array:
        return arrays.between(data, np.append(0, _line_ends(data) + 1))

    def missing(self, data: Buffer) -> int:
        return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("a")))  # of "nan"


class Binary:
    """Rows of little-endian float32, and nothing else."""

    def encode(self, blocks: Sequence[Block], batch: Batch) -> Array:
        matrix = np.ascontiguousarray(as_matrix(blocks, batch), "<f4")
        return self.rows(matrix.reshape(-1).view(np.uint8).data, matrix.shape[1])

    def rows(self, data: Buffer, columns: int) -> Array:
        return arrays.between(data, np.arange(0, len(data) + 1, 4 * columns))

    def missing(self, data: Buffer) -> int:
        return int(np.count_nonzero(np.isnan(np.frombuffer(data, "<f4"))))


class Sparse:
    """A column number and a value for each stored cell; see `worker.sparse`."""

    def encode(self, blocks: Sequence[Block], batch: Batch) -> Array:
        matrix = as_csr(blocks, batch)
        cells = np.empty(len(matrix.data), sparse.CELL)
        cells["column"], cells["value"] = matrix.indices, matrix.data
        return arrays.between(cells.view(np.uint8).data, matrix.indptr * cells.itemsize)

    def rows(self, data: Buffer, columns: int) -> Array:
        return arrays.between(data, np.append(sparse.row_starts(data), len(data)))

    def missing(self, data: Buffer) -> int:
        """None is stored."""
        return 0


CODECS: dict[str, Codec] = {"csv": Csv(), "binary": Binary(), "sparse": Sparse()}


def _printed(run: Sequence[Any], batch: Batch, end: str) -> list[Array]:
    """One span, or the blocks between two, as columns of text with `end` after the last."""
    if isinstance(span := run[0], Span):
        assert batch.cells
        return [batch.cells.span(span.first, span.last, end)]
    if not any(isinstance(each, np.ndarray) or pa.types.is_floating(each.type) for each in run):
        *others, last = (each.cast(pa.string()) for each in run)
        return [*others, arrays.join([last, arrays.strings([end])[0]], null="nan") if end else last]

    import polars as pl  # prints floats three times as fast as Arrow

    columns = [column for block in run for column in _columns(block)]
    frame = pl.DataFrame(pa.record_batch(columns, list(map(str, range(len(columns))))))
    frame.write_csv(
        text := io.BytesIO(), include_header=False, null_value="nan", quote_style="never"
    )
    data = text.getvalue()
    data = data.replace(b"NaN", b"nan") if b"N" in data else data
    ends = _line_ends(data)
    if end:
        return [arrays.between(data, np.append(0, ends + 1))]
    return [arrays.spans(data, np.append(0, ends[:-1] + 1), ends)]


def _columns(block: Any) -> list[Array]:
    return list(map(arrays.from_numpy, block.T)) if isinstance(block, np.ndarray) else [block]


def _line_ends(data: Buffer) -> Integers:
    return Bits.where(np.frombuffer(data, np.uint8) == ord("\n")).positions()
