"""The rows of a cursor: as Arrow if its driver has that, and otherwise from Python's values."""

import warnings
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..files import new_path
from ..marks import UNTYPED
from .saving import batch_rows

_MIXED = (pa.ArrowException, OverflowError, TypeError, ValueError)


def result_of(cursor: Any, scratch: Path) -> Any:
    """A RecordBatchReader."""
    for method in ("to_arrow_reader", "fetch_record_batch"):  # DuckDB's name, and ADBC's
        if hasattr(cursor, method):
            with warnings.catch_warnings():  # DuckDB would rather not be used as a cursor
                warnings.filterwarnings("ignore", "Arrow output on a DB-API result")
                return getattr(cursor, method)()
    return _from_values(cursor, new_path(scratch))


def _from_values(cursor: Any, path: Path) -> Any:
    """A column's type is known only after the last row, so the rows wait in a file."""
    names = [str(column[0]) for column in cursor.description]
    types: list[Any] = [pa.null()] * len(names)
    with pa.OSFile(str(path), "wb") as file:
        while rows := cursor.fetchmany(batch_rows(len(names))):
            values = (row.values() if isinstance(row, dict) else row for row in rows)
            columns = [_column(each) for each in zip(*values, strict=True)]
            types = [_common(kind, each.type) for kind, each in zip(types, columns, strict=True)]
            batch = pa.RecordBatch.from_arrays(columns, names)
            with pa.ipc.new_stream(file, batch.schema) as writer:
                writer.write_batch(batch)
    schema = pa.schema(map(_field, names, types))
    return pa.RecordBatchReader.from_batches(schema, _read(path, schema))


def _column(values: Sequence[Any]) -> Any:
    """Values of mixed types become large strings, which no other column is."""
    try:
        column = pa.array(values, from_pandas=True)
        # Arrow would read times without a zone as UTC, beside those that have one.
        zoned = {each.tzinfo is None for each in values if isinstance(each, datetime)}
        if len(zoned) < 2:
            return column
    except _MIXED:
        pass
    return pa.array([each if each is None else str(each) for each in values], pa.large_string())


def _common(first: Any, second: Any) -> Any:
    both = [pa.schema([("column", kind)]) for kind in (first, second)]
    try:
        return pa.unify_schemas(both, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.large_string()


def _field(name: str, kind: Any) -> Any:
    """A column of mixed types, such as numbers beside "?", is typed later like CSV text."""
    is_mixed = kind == pa.large_string()
    return (
        pa.field(name, pa.string(), metadata={UNTYPED: b""}) if is_mixed else pa.field(name, kind)
    )


def _read(path: Path, schema: Any) -> Iterator[Any]:
    with pa.OSFile(str(path)) as file:
        while file.tell() < file.size():
            for batch in pa.ipc.open_stream(file):
                yield batch.cast(schema)
    path.unlink()
