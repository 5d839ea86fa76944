"""ADBC alone, writing a query's rows to Parquet: `peer URL QUERY FILE`."""

import sys

from adbc_driver_postgresql import dbapi
from pyarrow import parquet

url, query, path = sys.argv[1:]
with dbapi.connect(url) as connection, connection.cursor() as cursor:
    rows = cursor.execute(query).fetch_record_batch()
    with parquet.ParquetWriter(path, rows.schema) as writer:
        for batch in rows:
            writer.write_batch(batch)
