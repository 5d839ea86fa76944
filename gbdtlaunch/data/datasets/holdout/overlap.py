"""Validation rows that also occur in training flatter every score."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl
import pyarrow as pa

from ....common.executor import Executor, Shared
from ....runtime.shards import sparse
from ....runtime.shards.reading import is_binary
from ....store import Storage
from ...preprocess.steps.duplicates import Hashed, RowHasher, bucket_count, repeats
from ...sources.files import Content, RemoteContent
from ..manifest import Shard
from ..shards.formats import Codec

_BLOCK_BYTES = 2 * 2**20


def shared_rows(
    storage: Storage,
    train: Sequence[Shard],
    validation: Sequence[Shard],
    format: Codec,
    columns: int,
    executor: Executor,
) -> int:
    shards, description = [*train, *validation], "Comparing channels"
    buckets = bucket_count(sum(shard.rows for shard in shards))
    hash_shards = partial(_hash, storage, format, columns, executor.shared, buckets)
    table = [hashed for _, hashed in executor.map_runs(hash_shards, shards, description)]
    count = partial(_count, table, sum(shard.rows for shard in train))
    return sum(executor.map(count, range(buckets), description))


def _hash(
    storage: Storage,
    format: Codec,
    columns: int,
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
        for block in _blocks(content, columns):
            hasher.add([pl.Series(format.rows(block, columns).view(pa.binary()))])
    return hasher.close()


def _blocks(shard: Content, columns: int) -> Iterator[bytes]:
    """Whole rows. The worker's reader needs a real file, and this may be an object."""
    size = max(1, _BLOCK_BYTES // (4 * columns)) * 4 * columns
    with shard.open() as file:
        if shard.name.endswith(sparse.PAIRS):
            yield from sparse.pair_blocks(file, _BLOCK_BYTES)
            return
        while block := file.read(size):
            yield block if is_binary(shard.name) else block + file.readline()


def _count(table: Sequence[Hashed], training_rows: int, bucket: int) -> int:
    rows, firsts = repeats(table, bucket)
    return int(((rows >= training_rows) & (firsts < training_rows)).sum())
