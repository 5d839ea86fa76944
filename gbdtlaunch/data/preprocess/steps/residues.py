"""Hash the detail that is lost in reading cells as typed values, so that `--dedup` sees it.

That hash is a row's residue. It is 0 where nothing was lost, so equal values stay equal in any
file format.
"""

from collections.abc import Iterable

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from ...readers import arrow_types
from ...readers.arrays import Array
from ..cells.decoder import Decoder
from ..schema import Column

Residue = NDArray[np.uint64]

_EXACT_DIGITS = 15  # of a 64-bit float


def residue_of(decoder: Decoder, column: Column, typed: pl.Series) -> Residue | None:
    """The column's residue, or None if the typed values hold all that the cells did."""
    cells: Array = decoder.batch.verbatim.get(column.name, decoder.batch.column(column.name))
    if column.kind == "date":
        return _unless_zero(_nanoseconds(cells))
    if column.kind == "vector" and not _is_list_of_floats(cells.type):
        return _hashes(pl.Series(cells))
    if column.kind == "number" and typed.dtype == pl.Float64:
        return _long_digits(cells, typed)
    return None


def residue_of_left_out(cells: Array) -> Residue | None:
    """The residue of a column that is never read as values, such as lists of words."""
    return _hashes(
        pl.Series([None if c is None else repr(c) for c in cells.to_pylist()], dtype=pl.String)
    )


def combined(residues: Iterable[tuple[str, Residue]], rows: int) -> pl.Series:
    total = np.zeros(rows, np.uint64)
    for name, residue in residues:
        total += residue * np.uint64(pl.Series([name]).hash()[0] | 1)
    return pl.Series(total)


def _nanoseconds(times: Array) -> pl.Series:
    """The nanoseconds past each time's last whole microsecond."""
    if getattr(times.type, "unit", None) == "ns":
        return (pl.Series(times.cast(pa.int64())) % 1000).cast(pl.UInt64)
    if arrow_types.stored_as(times.type) != "text":
        return pl.Series([], dtype=pl.UInt64)
    digits = pl.Series(times).cast(pl.String).str.extract(r":[0-9]{2}[.,][0-9]{6}([0-9]{1,3})")
    return digits.str.pad_end(3, "0").cast(pl.UInt64)


def _is_list_of_floats(kind: pa.DataType) -> bool:
    return hasattr(kind, "value_type") and pa.types.is_floating(kind.value_type)


def _long_digits(cells: Array, floats: pl.Series) -> Residue | None:
    """Hash the digits of the numbers that a 64-bit float cannot hold exactly."""
    kind = cells.type
    if pa.types.is_duration(kind):
        cells = cells.cast(pa.int64())
    elif not (arrow_types.is_string(kind) or pa.types.is_decimal(kind) or pa.types.is_int64(kind)):
        return None
    text = pl.Series(cells.cast(pa.string()))
    if not (text.str.len_bytes() > _EXACT_DIGITS).any():
        return None
    digits = _significant_digits(text)
    is_lost = digits.str.len_bytes() > _EXACT_DIGITS
    is_lost &= digits != _significant_digits(floats.cast(pl.String))
    return _unless_zero(digits.hash() * is_lost.cast(pl.UInt64))


def _significant_digits(numbers: pl.Series) -> pl.Series:
    return numbers.str.replace_all(r"[eE][+-]?[0-9]+|[^0-9]", "").str.strip_chars("0")


def _hashes(cells: pl.Series) -> Residue | None:
    return _unless_zero(cells.hash() * cells.is_not_null().cast(pl.UInt64))


def _unless_zero(hashes: pl.Series) -> Residue | None:
    residue = hashes.fill_null(0).to_numpy()
    return residue if residue.any() else None
