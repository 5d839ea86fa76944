"""Convert between a batch's cells and the polars frames that conditions and steps work on."""

from collections.abc import Container, Iterable
from typing import Any

import polars as pl
import pyarrow as pa

from ...readers import arrays, arrow_types
from ...readers.formats import frames
from ..cells import values
from ..cells.decoder import Decoder
from ..fitting.profile import Profile
from ..schema import Column

# Arrow cannot take polars' Int128.
_INTEGERS: dict[str, Any] = {"Int64": pl.Int64, "Decimal": pl.Decimal(38, 0)}


def type_name(column: Column, profile: Profile) -> str:
    """The polars type that steps get for a column. true is a Boolean, but 'yes' stays a String."""
    if profile.counts["unreadable"]:  # ids of raw bytes
        return "Binary"
    if column.kind == "boolean":
        return "Boolean" if profile.counts["true or false"] else "String"
    if column.kind == "text":
        return "String"
    if column.kind == "vector":
        return "Struct" if column.sparse else "Array"
    if column.kind == "date":
        return "Datetime" if column.has_time else "Date"
    if profile.whole:
        return "Decimal" if profile.wide else "Int64"
    return "Float32" if profile.types == {"float"} else "Float64"


def typed(decoder: Decoder, column: Column, profile: Profile) -> pl.Series:
    return typed_as(decoder, column, type_name(column, profile))


def typed_as(decoder: Decoder, column: Column, kind: str) -> pl.Series:
    """Read a column as the polars type `kind`, which is a result of `type_name`."""
    name = column.name
    if kind == "Binary":
        return pl.Series(decoder.batch.column(name)).cast(pl.Binary)
    if kind == "String":
        words, places = decoder.words(name)
        return pl.Series(words, dtype=pl.String).gather(places)
    if kind == "Boolean":
        return pl.Series(decoder.boolean(name)).cast(pl.Boolean)
    if kind == "Struct":
        rows = decoder.sparse_vector(name, column.size or 0)
        stored = arrow_types.sparse_vectors(rows.indptr, rows.indices, rows.values, rows.width)
        return pl.Series(stored)
    if kind == "Array":
        return pl.Series(decoder.vector(name, column.size or 0))
    if kind in ("Date", "Datetime"):
        days, seconds = map(pl.Series, arrow_types.days_and_seconds(decoder.moment(name)))
        if kind == "Date":
            return days.cast(pl.Date)
        microseconds = days * 86_400_000_000 + (seconds * 1e6).round().cast(pl.Int64)
        return microseconds.cast(pl.Datetime("us"))
    return _numbers(decoder, name, kind)


def _numbers(decoder: Decoder, name: str, kind: str) -> pl.Series:
    numbers = decoder.number(name)
    width = pa.float32() if kind == "Float32" else pa.float64()
    floats = pl.Series(numbers.cast(width, safe=False)).fill_nan(None)
    if kind not in _INTEGERS or (floats % 1).cast(pl.Boolean).any():  # a later table has fractions
        return floats
    if not pa.types.is_integer(numbers.type):  # floats lose digits, so parse the cells again
        cells = values.trimmed(decoder.batch.column(name).cast(pa.string()))
        numbers = arrays.only(cells, arrays.is_valid(numbers))
    integers = pl.Series(numbers).cast(_INTEGERS[kind], strict=False)
    if integers.null_count() == floats.null_count():
        return integers
    # Whole numbers that a later table spells otherwise, as 3.0 or 1,500, or that are larger.
    integers = integers.fill_null(floats.cast(_INTEGERS[kind], strict=False))
    return integers if integers.null_count() == floats.null_count() else floats


def with_zones(frame: pl.DataFrame, columns: Iterable[Column]) -> pl.DataFrame:
    """Mark as UTC the times that had a zone, which the steps were given without it."""
    in_utc = {each.name for each in columns if each.zoned and not each.timezone}
    return frame.with_columns(
        pl.col(name).dt.replace_time_zone("UTC")
        for name, kind in frame.schema.items()
        if name in in_utc and isinstance(kind, pl.Datetime) and not kind.time_zone
    )


def as_arrow(frame: pl.DataFrame, categories: Container[str]) -> Any:
    """Convert to Arrow. Strings outside `categories` are marked to be parsed like CSV cells."""
    table = frames.as_stream(frame).read_all()
    fields = [
        each.with_metadata({arrow_types.UNTYPED: b""})
        if arrow_types.is_string(each.type) and each.name not in categories
        else each
        for each in table.schema
    ]
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))
