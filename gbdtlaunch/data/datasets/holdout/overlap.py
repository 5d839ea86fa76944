"""Count the validation rows that also occur in training, since they inflate every score."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from ....common.executor import Executor, Shared
from ....store import Storage
from ...preprocess.steps.duplicates import Hashed, RowHasher, bucket_count, repeats
from ...readers.arrays import Array
from ...sources.files import Content, RemoteContent
from ..manifest import Shard
from ..shards.formats import Binary, ShardFormat, Sparse

_BLOCK_BYTES = 2 * 2**20


def shared_rows(
    storage: Storage,
    train: Sequence[Shard],
    validation: Sequence[Shard],
    format: ShardFormat,
    executor: Executor,
    is_thinned: bool = False,
) -> int:
    """Thinning gives a row another weight in training, so then weights are not compared."""
    shards, description = [*train, *validation], "Comparing channels"
    buckets = bucket_count(sum(shard.rows for shard in shards))
    hash_shards = partial(_hash, storage, format, is_thinned, executor.shared, buckets)
    table = [hashed for _, hashed in executor.map_runs(hash_shards, shards, description)]
    count = partial(_count, table, sum(shard.rows for shard in train))
    return sum(executor.map(count, range(buckets), description))


def _hash(
    storage: Storage,
    format: ShardFormat,
    is_thinned: bool,
    shared: Shared,
    buckets: int,
    shards: Sequence[Shard],
) -> Hashed:
    hasher = RowHasher(shared, buckets)
    for shard in shards:
        if storage.local_path:
            content = Content(storage.local_path / shard.path, shard.path)
        else:
            content = RemoteContent(storage, shard.path, shard.path, shard.bytes)
        with content.open() as file:
            for block in format.blocks(file, _BLOCK_BYTES):
                rows = format.split_rows(block).view(pa.binary())
                hasher.add([pl.Series(_without_weights(rows, format) if is_thinned else rows)])
    return hasher.close()


def _without_weights(rows: Array, format: ShardFormat) -> Array:
    """Cut out each row's second cell."""
    if isinstance(format, Binary | Sparse):
        size = np.dtype(format.CELL).itemsize
        return pc.binary_replace_slice(rows, size, 2 * size, b"")
    return pc.replace_substring_regex(rows, ",[^,]*", "", max_replacements=1)


def _count(table: Sequence[Hashed], training_rows: int, bucket: int) -> int:
    rows, firsts = repeats(table, bucket)
    return int(((rows >= training_rows) & (firsts < training_rows)).sum())
