"""Count the validation rows that also occur in training, since they inflate every score."""

from collections.abc import Sequence
from functools import partial

import polars as pl
import pyarrow as pa

from ....common.executor import Executor, Shared
from ....store import Storage
from ...preprocess.steps.duplicates import Hashed, RowHasher, bucket_count, repeats
from ...sources.files import Content, RemoteContent
from ..manifest import Shard
from ..shards.formats import ShardFormat

_BLOCK_BYTES = 2 * 2**20


def shared_rows(
    storage: Storage,
    train: Sequence[Shard],
    validation: Sequence[Shard],
    format: ShardFormat,
    executor: Executor,
) -> int:
    shards, description = [*train, *validation], "Comparing channels"
    buckets = bucket_count(sum(shard.rows for shard in shards))
    hash_shards = partial(_hash, storage, format, executor.shared, buckets)
    table = [hashed for _, hashed in executor.map_runs(hash_shards, shards, description)]
    count = partial(_count, table, sum(shard.rows for shard in train))
    return sum(executor.map(count, range(buckets), description))


def _hash(
    storage: Storage,
    format: ShardFormat,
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
                hasher.add([pl.Series(format.split_rows(block).view(pa.binary()))])
    return hasher.close()


def _count(table: Sequence[Hashed], training_rows: int, bucket: int) -> int:
    rows, firsts = repeats(table, bucket)
    return int(((rows >= training_rows) & (firsts < training_rows)).sum())
