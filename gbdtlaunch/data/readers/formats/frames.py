"""DataFrames, Arrow streams and Arrow files."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from ....common.errors import Refused
from ....common.executor import Shared
from ....config.arrays import Arrays, is_instance, is_pair
from ...sources.files import Content
from ...sources.sql.types import with_plain_types
from ..arrow_types import UNREADABLE, UNTYPED
from .staged import StagedReader, chunks_of

FILE_MAGIC, STREAM_MAGIC = b"ARROW1", b"\xff\xff\xff\xff"


def is_pandas(table: object) -> bool:
    return is_instance(table, "pandas.DataFrame")


def index_of(tables: Sequence[Any]) -> Any:
    """The index of the rows, if they all came in pandas frames."""
    tables = tables[:1] if is_pair(tables) else tables
    tables = [each.features if isinstance(each, Arrays) else each for each in tables]
    if not (tables and all(map(is_pandas, tables))):
        return None
    first, *others = (frame.index for frame in tables)
    return first.append(others) if others else first.copy()


def as_stream(table: Any) -> Any:
    if is_pandas(table):
        table = _from_pandas(table)
    elif is_instance(table, "polars.DataFrame"):
        table = _by_column([(each.name, each) for each in table.get_columns()], _from_polars)
    return pa.RecordBatchReader.from_stream(table)


def open_frame(table: Any, name: str, shared: Shared) -> StagedReader:
    try:
        return StagedReader(chunks_of(with_plain_types(as_stream(table), name), shared, name))
    except (pa.ArrowException, ValueError, TypeError) as error:
        remedy = "Give each column a name of its own, and values of one type."
        raise Refused(f"the table cannot be read ({error})", name, remedy) from error


def open_arrow(content: Content, shared: Shared) -> StagedReader:
    try:
        with content.open() as file:
            if content.read(0, len(FILE_MAGIC)) != FILE_MAGIC:
                return StagedReader(chunks_of(pa.ipc.open_stream(file), shared, content.name))
            stored = pa.ipc.open_file(file)
            batches = map(stored.get_batch, range(stored.num_record_batches))
            stream = pa.RecordBatchReader.from_batches(stored.schema, batches)
            return StagedReader(chunks_of(stream, shared, content.name))
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):  # a local disk error, not a damaged file
            raise
        cause = f"the Arrow file cannot be read ({error})"
        raise Refused(cause, content.name, "Get an undamaged copy.") from error


def _by_column(columns: list[tuple[str, Any]], convert: Callable[[Any], tuple[Any, Any]]) -> Any:
    """Convert column by column, so that one which Arrow cannot convert does not fail the rest."""
    fields, converted = [], []
    for name, column in columns:
        try:
            array, metadata = convert(column)
        except (pa.ArrowException, ValueError, TypeError):
            array, metadata = pa.nulls(len(column)), {UNREADABLE: str(column.dtype)}
        fields.append(pa.field(name, array.type, metadata=metadata))
        converted.append(array)
    return pa.Table.from_arrays(converted, schema=pa.schema(fields))


def _from_polars(column: Any) -> tuple[Any, None]:
    if column.dtype.is_object():
        raise TypeError
    if str(column.dtype) in ("Int128", "UInt128"):  # which Arrow lacks
        column = column.cast(float)
    return column.to_arrow(), None


def _from_pandas(frame: Any) -> Any:
    """Convert a pandas frame to Arrow. Its index becomes a column only if it has a name."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(levels)
    table = _by_column([(str(name), column) for name, column in frame.items()], _from_series)
    index = {"index_columns": list(map(str, levels))}
    return table.replace_schema_metadata({"pandas": json.dumps(index)})


def _from_series(column: Any) -> tuple[Any, dict[bytes, bytes] | None]:
    dtype = column.dtype.name
    if dtype.startswith("Sparse"):
        column = column.sparse.to_dense()
    elif dtype == "category" and column.cat.categories.dtype.kind == "O":  # as `cut` makes them
        column = column.cat.rename_categories(str)
    try:
        if not (dtype == "object" and _mixes_zoned_and_naive(column)):
            return pa.array(column, from_pandas=True), None
    except (pa.ArrowException, OverflowError):
        if dtype != "object":
            raise
    # A column of mixed objects, such as numbers beside "?", is typed later like CSV text.
    return pa.array(column.astype("string"), pa.string(), from_pandas=True), {UNTYPED: b""}


def _mixes_zoned_and_naive(column: Any) -> bool:
    """Whether only some times have a zone. Arrow would silently read the others as UTC."""
    from pandas.api.types import infer_dtype

    is_times = infer_dtype(column) == "datetime"
    return is_times and len({each.tzinfo is None for each in column.dropna()}) > 1
