"""Convert the columns that ADBC's PostgreSQL driver gives in a form that would be misread."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from ....common.errors import Refused

_TYPE, _TYPMOD = b"POSTGRESQL:type", b"POSTGRESQL:typmod"
_INTERVAL = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])
# The driver's shift of the epoch makes both infinities wrap around to below these.
_EARLIEST_DAY, _EARLIEST_MICROSECOND = -(2**30), -(2**62)

Conversion = Callable[[Any], Any]


class _Unreadable(Exception):
    """A column's cause and remedy."""


def postgresql_type(field: Any) -> str | None:
    """The name of the PostgreSQL type that a field came from, if it did."""
    if getattr(field.type, "vendor_name", None) == "PostgreSQL":
        return str(field.type.type_name)
    return (field.metadata or {}).get(_TYPE, b"").decode() or None


def with_plain_types(rows: Any, place: str) -> Any:
    """Convert the columns of a RecordBatchReader that need it. Any other reader is returned."""
    if not any(map(postgresql_type, rows.schema)):
        return rows
    conversions = [_conversion(field) for field in rows.schema]

    def converted(batch: Any) -> Any:
        columns = []
        for name, convert, column in zip(rows.schema.names, conversions, batch, strict=True):
            with _naming(f"{place}, column {name!r}"):
                columns.append(convert(column))
        return pa.RecordBatch.from_arrays(columns, rows.schema.names)

    schema = converted([pa.nulls(0, field.type) for field in rows.schema]).schema
    return pa.RecordBatchReader.from_batches(schema, (converted(each.columns) for each in rows))


@contextmanager
def _naming(place: str) -> Iterator[None]:
    try:
        yield
    except _Unreadable as error:
        raise Refused(error.args[0], place, error.args[1]) from None


def _conversion(field: Any) -> Conversion:
    kind, name = field.type, postgresql_type(field)
    if name == "numeric" and isinstance(kind, pa.BaseExtensionType):
        typmod = int((field.metadata or {}).get(_TYPMOD, -1))
        return lambda column: _numbers(column.storage, typmod)
    if name == "money":
        return _refuse_money
    if name == "bpchar":  # the padding of char(n) is no part of its value
        return lambda column: pc.utf8_rtrim(column, " ")
    if pa.types.is_interval(kind):
        return _seconds
    if pa.types.is_date32(kind) or pa.types.is_timestamp(kind):
        return _finite
    if pa.types.is_list(kind):
        convert = _conversion(kind.value_field)
        return lambda column: _with_items(column, convert)
    if pa.types.is_struct(kind) and kind.num_fields:
        conversions = list(map(_conversion, kind))
        return lambda column: _with_fields(column, conversions)
    return lambda column: column


def _numbers(text: Any, typmod: int) -> Any:
    """A `numeric` that is declared whole keeps every digit, as ids need. Any other is a float."""
    precision, scale = divmod(typmod - 4, 2**16) if typmod > 0 else (0, None)
    if scale == 0 and precision <= 38:
        known = pc.if_else(pc.equal(text, "nan"), pa.scalar(None, text.type), text)
        return known.cast(pa.int64() if precision <= 18 else pa.decimal128(precision, 0))
    floats = text.cast(pa.float64())
    large = text.filter(pc.greater_equal(pc.abs(floats), 2.0**53))
    if len(whole := large.filter(pc.match_substring_regex(large, r"^-?\d+$"))):
        cause = f"the numeric {whole[0]} has more digits than a float holds"
        raise _Unreadable(cause, "Cast it in the query: to text if it is an id, or else to float8.")
    return floats


def _refuse_money(column: Any) -> Any:
    cause = "the driver gives money without its decimal point"
    raise _Unreadable(cause, "Cast it to numeric in the query.")


def _seconds(intervals: Any) -> Any:
    """As PostgreSQL's `extract(epoch ...)`: a year has 365.25 days, and a month 30."""
    if not len(intervals):
        return pa.nulls(0, pa.float64())
    parts = np.frombuffer(intervals.buffers()[1], _INTERVAL, len(intervals), 16 * intervals.offset)
    years = np.trunc(parts["months"] / 12)
    days = 365.25 * years + 30 * (parts["months"] - 12 * years) + parts["days"]
    missing = intervals.is_null().to_numpy(zero_copy_only=False)
    return pa.array(86_400 * days + parts["nanoseconds"] / 1e9, mask=missing)


def _finite(times: Any) -> Any:
    is_date = pa.types.is_date32(times.type)
    lowest = pc.min(times.view(pa.int32() if is_date else pa.int64())).as_py() or 0
    if lowest < (_EARLIEST_DAY if is_date else _EARLIEST_MICROSECOND):
        remedy = "Replace it in the query, as with CASE WHEN isfinite(day) THEN day END."
        raise _Unreadable("a date or time is infinite", remedy)
    return times


def _with_items(lists: Any, convert: Conversion) -> Any:
    offsets = pc.subtract(lists.offsets, lists.offsets[0])
    items = lists.values[lists.offsets[0].as_py() : lists.offsets[-1].as_py()]
    return pa.ListArray.from_arrays(offsets, convert(items), mask=lists.is_null())


def _with_fields(records: Any, conversions: list[Conversion]) -> Any:
    fields = [convert(each) for convert, each in zip(conversions, records.flatten(), strict=True)]
    names = [field.name for field in records.type]
    return pa.StructArray.from_arrays(fields, names, mask=records.is_null())
