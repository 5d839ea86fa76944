"""Print rows as lines of CSV or libsvm."""

import io
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ....runtime.shards.rows import Rows
from ...preprocess.encoder import Block, Span
from ...readers import arrays
from ...readers.arrays import Array, Buffer, Integers
from ...readers.batch import Batch
from ...readers.formats.delimited.bits import Bits


def csv_lines(blocks: Sequence[Block], batch: Batch) -> Array:
    """Numbers that were text keep their digits, and adjacent ones are copied in one piece."""
    runs: list[list[Block]] = []
    for is_span, alike in groupby(blocks, lambda block: isinstance(block, Span)):
        run = list(alike)
        runs += [[span] for span in run] if is_span else [run]
    *others, last = runs
    columns = [each for run in others for each in _printed(run, batch, "")]
    columns += _printed(last, batch, "\n")
    return arrays.join(columns, ",", null="nan") if len(columns) > 1 else columns[0]


def libsvm_lines(rows: Rows, end: str) -> Array:
    """`end` closes every line."""
    matrix, parts = rows.features, [_text(rows.label)]
    if rows.weight is not None:
        parts += [_literal(":"), _text(rows.weight)]
    if rows.group is not None:
        parts += [_literal(" qid:"), _text(rows.group.astype(np.int32))]
    cells = arrays.join([_literal(" "), _text(matrix.indices), _literal(":"), _text(matrix.data)])
    parts.append(arrays.between(arrays.content(cells), arrays.offsets(cells)[matrix.indptr]))
    return arrays.join([*parts, _literal(end)])


def _printed(run: Sequence[Any], batch: Batch, end: str) -> list[Array]:
    """Print a span, or the blocks between two spans, as columns. `end` follows the last one."""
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
    ends = line_ends(data)
    if end:
        return [arrays.between(data, np.append(0, ends + 1))]
    return [arrays.spans(data, np.append(0, ends[:-1] + 1), ends)]


def _columns(block: Any) -> list[Array]:
    return list(map(arrays.from_numpy, block.T)) if isinstance(block, np.ndarray) else [block]


def line_ends(data: Buffer) -> Integers:
    return Bits.where(np.frombuffer(data, np.uint8) == ord("\n")).positions()


def _text(numbers: NDArray[Any]) -> Array:
    return arrays.from_numpy(numbers).cast(pa.string())


def _literal(text: str) -> Array:
    return arrays.strings([text])[0]
