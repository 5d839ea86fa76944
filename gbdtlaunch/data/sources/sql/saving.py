"""Save a query's result as an Arrow stream."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

_BATCH_CELLS, _MOST_ROWS = 2**20, 2**16


def save(rows: Any, path: Path) -> None:
    """Write a RecordBatchReader. Equal rows give equal bytes, however they were batched."""
    with pa.ipc.new_stream(str(path), rows.schema) as writer:
        for batch in _rebatched(rows, batch_rows(len(rows.schema))):
            writer.write_batch(batch)


def batch_rows(columns: int) -> int:
    return max(1, min(_MOST_ROWS, _BATCH_CELLS // max(columns, 1)))


def _rebatched(rows: Any, size: int) -> Iterator[Any]:
    waiting: list[Any] = []
    held = 0
    for batch in rows:
        while len(batch):
            waiting.append(batch[: size - held])
            held, batch = held + len(waiting[-1]), batch[len(waiting[-1]) :]
            if held == size:
                yield pa.concat_batches(waiting)
                waiting, held = [], 0
    if waiting:
        yield pa.concat_batches(waiting)
