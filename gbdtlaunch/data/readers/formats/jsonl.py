"""JSON lines: an object on each line. A key that an object lacks is missing."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ....common.errors import Refused
from ....common.executor import Shared
from ...sources.files import Content
from .. import arrays, base, spellings
from ..arrow_types import UNTYPED
from ..batch import RowFault
from ..unpacking import line_end
from .staged import KEYS, Chunk, StagedReader

# A comment above the objects does not make the file CSV. It is reported as a bad row.
START = re.compile(rb'(\xef\xbb\xbf)?(?:(?://|```).*\n)*\s*\{\s*"(?:[^"\\\n]|\\.)*"\s*:')
ARRAY = re.compile(rb'(\xef\xbb\xbf)?\s*\[\s*\{\s*"')
_DATE = f"^(?:{spellings.DATE}|{spellings.MONTH_AND_YEAR})$"
_ONE_A_LINE = "Write one whole object on each line."


def open_jsonl(content: Content, shared: Shared) -> StagedReader:
    chunks, start, line = [], 0, 1
    while start < content.size:
        end = line_end(content, start + base.SPLIT_BYTES)
        data = content.read(start, end - start).removeprefix(codecs.BOM_UTF8)
        chunks.append(chunk_of_lines(data, line, shared, content.name))
        start, line = end, line + data.count(b"\n")
    if not any(chunk.rows for chunk in chunks):
        raise Refused("no line is a whole JSON object", content.name, _ONE_A_LINE)
    return StagedReader(chunks, allows_missing_columns=True)


def chunk_of_lines(data: bytes, first_line: int, shared: Shared, name: str) -> Chunk:
    lines = data.split(b"\n")
    keys = first_line + np.flatnonzero([bool(each.strip()) for each in lines])
    faults: list[RowFault] = []
    rows = _by_arrow(data, len(keys))
    if rows is None:
        rows, keys, faults = _by_python([each for each in lines if each.strip()], keys)
    columns = [*_flattened(rows), (pa.field(KEYS, pa.int64()), arrays.from_numpy(keys))]
    fields, values = zip(*columns, strict=True)
    chunk = Chunk.of(pa.table(list(values), pa.schema(fields)), shared, name)
    chunk.faults = faults
    return chunk


def _by_arrow(data: bytes, rows: int) -> Any:
    """Parse with Arrow. None if a line is not an object, a key mixes types, or digits are lost."""
    import pyarrow.json

    def parsed(schema: Any) -> Any:
        reading = pyarrow.json.ReadOptions(block_size=len(data) + 1, use_threads=False)
        parsing = pyarrow.json.ParseOptions(explicit_schema=schema)
        return pyarrow.json.read_json(pa.BufferReader(data), reading, parsing)

    try:
        data.decode()
        table = parsed(None)
        # Arrow takes some strings for timestamps, which loses how they were spelled.
        if (schema := pa.schema(map(_without_timestamps, table.schema))) != table.schema:
            table = parsed(schema)
    except (pa.ArrowException, UnicodeError):
        return None
    if any(map(_may_have_lost_digits, table.columns)):
        return None
    return table if len(table) == rows and not data.lstrip().startswith(b"null") else None


def _may_have_lost_digits(column: Any) -> bool:
    """Whether Arrow may have rounded integers past 63 bits, such as hashes, to floats."""
    if pa.types.is_struct(column.type):
        return any(map(_may_have_lost_digits, column.flatten()))
    is_float = pa.types.is_floating(column.type)
    return is_float and any((abs(arrays.floats(each)) >= 2**63).any() for each in column.chunks)


def _without_timestamps(field: Any) -> Any:
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(_without_timestamps, field.type)))
    return field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field


def _by_python(lines: list[bytes], keys: arrays.Integers) -> tuple[Any, Any, list[RowFault]]:
    objects, kept, faults = [], [], []
    for key, line in zip(keys.tolist(), lines, strict=True):
        try:
            if not isinstance(found := json.loads(line), dict):
                raise ValueError("it is another kind of value")
        except (ValueError, RecursionError) as error:
            cause = f"the line is not a JSON object ({getattr(error, 'msg', error)})"
            faults.append(RowFault(key, -1, cause, _ONE_A_LINE, line.decode(errors="replace")))
        else:
            objects.append(dict(_items(found)))
            kept.append(key)
    names = dict.fromkeys(name for each in objects for name in each)
    columns = {name: _column([each.get(name) for each in objects]) for name in names}
    fields = [pa.field(name, cells.type, metadata=note) for name, (cells, note) in columns.items()]
    table = pa.table([cells for cells, _ in columns.values()], pa.schema(fields))
    return table, np.array(kept, np.int64), faults


def _items(found: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in found.items():
        if isinstance(value, dict):
            yield from _items(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _column(values: list[Any]) -> tuple[arrays.Array, dict[bytes, bytes] | None]:
    """An Arrow column and its metadata. Mixed types and integers past 64 bits become text."""
    if {type(value) for value in values} - {type(None)} in ({bool, int}, {bool, float}):
        values = [int(value) if isinstance(value, bool) else value for value in values]
    try:
        return pa.array(values), None
    except (pa.ArrowException, OverflowError, UnicodeError):
        are_integers = all(v is None or (isinstance(v, int) and abs(v) < 1e38) for v in values)
        if not are_integers and all(isinstance(value, int | float | None) for value in values):
            return pa.array([None if v is None else float(str(+v)) for v in values]), None
        texts = (v if isinstance(v, str | None) else json.dumps(v) for v in values)
        cells = [text and text.encode(errors="replace") for text in texts]
        return pa.array(cells, pa.string()), {UNTYPED: b""}


def _flattened(table: Any) -> Iterator[tuple[Any, arrays.Array]]:
    """Flatten structs, and mark strings that all look like dates as untyped: JSON has no dates."""
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    for field, chunks in zip(table.schema, table.columns, strict=True):
        column = chunks.combine_chunks()
        is_dates = pa.types.is_string(field.type) and (
            arrays.matches(column, _DATE).sum() == len(column) - column.null_count
        )
        yield field.with_metadata({UNTYPED: b""}) if is_dates else field, column
