"""Run a query on PostgreSQL, as one statement of a read-only transaction."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

import pyarrow as pa

from ....common.errors import Refused
from ....config.source_url import with_secrets
from .types import postgresql_type

# By default libpq waits without end to connect, and two hours for a server that has vanished.
_DEFAULTS = {"connect_timeout": 30, "keepalives_idle": 60, "keepalives_interval": 10}
# The types that the driver misreads, and what the server is to send in their place.
_CASTS = {
    "money": "{}::numeric",
    "_money": "{}::numeric[]",
    "oid": "{}::int8",
    "record": "{}::text",
    "timetz": "({} AT TIME ZONE 'UTC')::time",
}


@contextmanager
def result_of(driver: Any, url: str, query: str) -> Iterator[Any]:
    with driver.connect(_with_defaults(url), autocommit=True) as link, link.cursor() as cursor:
        cursor.executescript("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        # Or a large table's scan would start wherever another is, and equal rows change order.
        cursor.executescript("SET LOCAL synchronize_seqscans = off")
        schema = cursor.adbc_execute_schema(query)
        if not schema.names:
            raise Refused("the query gives no columns", "--query", "Write a SELECT.")
        # The driver waits on another thread, since it would not pass an interrupt on.
        with ThreadPoolExecutor(1) as pool:
            try:
                pool.submit(cursor.execute, _with_casts(query, schema)).result()
                rows = cursor.fetch_record_batch()
                yield pa.RecordBatchReader.from_batches(rows.schema, _read_ahead(rows, pool))
            except BaseException:
                with suppress(driver.Error):
                    cursor.adbc_cancel()
                raise
        # This fails if the connection has been lost, so the rows are known to be all there.
        cursor.executescript("COMMIT")


def _with_defaults(url: str) -> str:
    whole = with_secrets(url)
    added = "&".join(f"{key}={value}" for key, value in _DEFAULTS.items() if f"{key}=" not in url)
    return f"{whole}{'&' if '?' in whole else '?'}{added}".rstrip("&")


def _with_casts(query: str, schema: Any) -> str:
    """Columns are selected by position, as two may have one name."""
    aliases = [f"c{number}" for number in range(len(schema))]
    columns = ", ".join(chain(*map(_selected, aliases, schema.names, schema)))
    return f"SELECT {columns} FROM (\n{query}\n) AS result ({', '.join(aliases)})"


def _selected(value: str, name: str, field: Any) -> Iterator[str]:
    """A composite type's fields are selected one by one, as the driver fails on a null one."""
    if pa.types.is_struct(field.type) and postgresql_type(field) != "record":
        for each in field.type:
            yield from _selected(f"({value}).{_quoted(each.name)}", f"{name}.{each.name}", each)
    else:
        yield f"{_cast(field).format(value)} AS {_quoted(name)}"


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def _cast(field: Any) -> str:
    """A type that the driver does not know would come as the bytes of its wire format."""
    is_unknown = isinstance(field.type, pa.OpaqueType) and field.type.storage_type == pa.binary()
    return _CASTS.get(postgresql_type(field) or "", "{}::text" if is_unknown else "{}")


def _read_ahead(rows: Any, pool: ThreadPoolExecutor) -> Iterator[Any]:
    coming = pool.submit(next, rows, None)
    while (batch := coming.result()) is not None:
        coming = pool.submit(next, rows, None)
        yield batch
