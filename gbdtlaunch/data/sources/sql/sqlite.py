"""Run a query on a SQLite file, whose values each have a type of their own.

The driver types a column by its first rows. It fails on a later value of another type, and rounds
a float that is among text to seven digits. So the result goes into a temporary table, whose columns
are surveyed, and a first row is added that has the right type in each.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..marks import UNTYPED
from .saving import batch_rows

# By the widest type in a column, in SQLite's order: the first row's value, and the others'.
_WIDEST = "max(CASE typeof({0}) WHEN 'blob' THEN 3 WHEN 'text' THEN 2 WHEN 'real' THEN 1 END)"
_READINGS = {
    None: ("0", "{0}"),
    1: ("0.5", "{0}"),
    2: ("''", "iif(typeof({0}) = 'real', quote({0}), CAST({0} AS TEXT))"),
    3: ("x'00'", "CAST({0} AS BLOB)"),
}


@contextmanager
def result_of(driver: Any, path: Path, query: str) -> Iterator[Any]:
    with driver.connect(f"{path.as_uri()}?mode=ro") as link, link.cursor() as cursor:
        with ThreadPoolExecutor(1) as pool:  # on this thread, the driver would swallow an interrupt
            names = pool.submit(_execute, cursor, query).result()
        rows = cursor.fetch_record_batch()
        schema = pa.schema(map(_field, names, rows.schema.types))
        batches = (batch[0 if number else 1 :].columns for number, batch in enumerate(rows))
        yield pa.RecordBatchReader.from_batches(
            schema, (pa.RecordBatch.from_arrays(each, schema=schema) for each in batches)
        )


def _execute(cursor: Any, query: str) -> list[str]:
    """Leave the cursor at the added row, and return the names of the columns."""
    cursor.execute(f"SELECT * FROM (\n{query}\n) LIMIT 0")
    names = [column[0] for column in cursor.description]
    aliases = [f"c{number}" for number in range(len(names))]
    table, every = "temp.gbdtlaunch_result", ", ".join(aliases)
    cursor.execute(f"CREATE TABLE {table} ({every})")
    cursor.execute(f"INSERT INTO {table}\n{query}")
    cursor.execute(f"SELECT {', '.join(map(_WIDEST.format, aliases))} FROM {table}")
    firsts, readings = zip(*(_READINGS[widest] for widest in cursor.fetchone()), strict=True)
    cursor.execute(f"INSERT INTO {table} (rowid, {every}) VALUES (0, {', '.join(firsts)})")
    columns = ", ".join(map(str.format, readings, aliases))
    cursor.adbc_statement.set_options(
        **{"adbc.sqlite.query.batch_rows": str(batch_rows(len(names)))}
    )
    cursor.execute(f"SELECT {columns} FROM {table} ORDER BY rowid")
    return names


def _field(name: str, kind: Any) -> Any:
    """SQLite keeps dates as text, and after an import numbers too. So text is read as in CSV."""
    return pa.field(name, kind, metadata={UNTYPED: b""} if kind == pa.string() else None)
