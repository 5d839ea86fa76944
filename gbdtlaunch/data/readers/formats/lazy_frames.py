"""polars' LazyFrames, whose query is run as a stream so that its rows never fill the memory."""

from collections.abc import Iterator
from typing import Any

import polars as pl
import pyarrow as pa

from ....common.errors import Refused
from ....common.executor import Shared
from .. import base
from .frames import as_stream
from .staged import StagedReader, chunks_of


def open_lazy_frame(query: pl.LazyFrame, name: str, shared: Shared) -> StagedReader:
    def batches(width: int) -> Iterator[Any]:
        for frame in query.collect_batches(chunk_size=base.batch_rows(width), engine="streaming"):
            yield from as_stream(frame)

    try:
        schema = as_stream(pl.DataFrame(schema=query.collect_schema())).schema
        stream = pa.RecordBatchReader.from_batches(schema, batches(len(schema)))
        return StagedReader(chunks_of(stream, shared, name))
    except (pl.exceptions.PolarsError, pa.ArrowInvalid, FileNotFoundError) as error:
        why = str(error).partition("\n")[0]
        remedy = "Fix the query, so that its collect() works."
        raise Refused(f"its query failed ({why})", name, remedy) from error
