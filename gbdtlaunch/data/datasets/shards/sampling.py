"""Rows from all over a channel, read without a pass through it."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from ....runtime.shards import sparse
from ....runtime.shards.reading import is_binary, parser
from ....store.base import Storage
from ...preprocess.schema import Schema
from ..manifest import Shard, Sparsity

_WINDOWS = 64
_DISTINCT_CELLS, _MOST_DISTINCT = 2**20, 2**16


def rows_between(storage: Storage, shard: Shard, start: int, length: int) -> list[bytes]:
    """The whole rows among some bytes."""
    if is_binary(shard.path):
        size = shard.bytes // shard.rows
        start, length = start - start % size, max(size, length - length % size)
        data = storage.read_range(shard.path, start, length)
        return [data[at : at + size] for at in range(0, len(data), size)]
    if shard.path.endswith(sparse.PAIRS):
        start, length = (each - each % sparse.CELL.itemsize for each in (start, length + 7))
        data = storage.read_range(shard.path, start, min(length, shard.bytes - start))
        cuts = sparse.row_starts(data).tolist()
        if start + length >= shard.bytes:
            cuts.append(len(data))
        return [data[at:end] for at, end in pairwise(cuts)]
    whole = storage.read_range(shard.path, start, length).split(b"\n")[bool(start) : -1]
    return [line + b"\n" for line in whole]


def sample_lines(storage: Storage, shards: Sequence[Shard], rows: int) -> list[bytes]:
    """About so many, in runs that are spread evenly, as a shard keeps the order of its table."""
    total = sum(shard.rows for shard in shards)

    if rows >= total:
        return [row for shard in shards for row in rows_between(storage, shard, 0, shard.bytes)]

    def window(number: int) -> list[bytes]:
        shard = shards[number * max(1, len(shards) // _WINDOWS) % len(shards)]
        length = min(shard.bytes, round((rows / _WINDOWS + 2) * shard.bytes / shard.rows))
        start = (shard.bytes - length) * number // (_WINDOWS - 1)
        return rows_between(storage, shard, start, length)

    with ThreadPoolExecutor(8) as pool:
        return [line for lines in pool.map(window, range(_WINDOWS)) for line in lines]


def sampled_facts(storage: Storage, shards: Sequence[Shard], schema: Schema) -> dict[str, Any]:
    """The manifest's fields that are estimated from a sample."""
    if schema.is_sparse:
        return {"distinct": [], "sparsity": _sparsity(storage, shards, schema)}
    return {"distinct": distinct_values(storage, shards, schema)}


def _sparsity(storage: Storage, shards: Sequence[Shard], schema: Schema) -> Sparsity:
    """A rare feature's few sampled values all differ, unless the whole table has few values."""
    leading, rows = len(schema.leading), sum(shard.rows for shard in shards)
    cells = sum(shard.bytes for shard in shards) // sparse.CELL.itemsize
    lines = sample_lines(storage, shards, max(_DISTINCT_CELLS * rows // cells, 256))
    sample = np.frombuffer(b"".join(lines), sparse.CELL)
    sample, scale = sample[sample["column"] >= leading], rows / max(len(lines), 1)

    def estimates(groups: Any, repeats: Any) -> Any:
        seen, once, twice = (np.bincount(groups, w) for w in (None, repeats == 1, repeats == 2))
        by_chao = np.where(twice > 0, once**2 / np.maximum(2 * twice, 1), np.inf)
        return (seen + np.minimum(by_chao, once * max(scale - 1, 0))).astype(np.int64)

    _, repeats = np.unique(sample["value"], return_counts=True)
    in_table = estimates(np.zeros(len(repeats), np.intp), repeats).max(initial=1)
    pairs, repeats = np.unique(sample.view(np.uint64), return_counts=True)
    found = estimates(pairs.view(sparse.CELL)["column"], repeats)
    found = np.minimum(found[found > 0], min(in_table, _MOST_DISTINCT))
    distinct = Counter(found.tolist()) + Counter({0: schema.feature_count - len(found)})
    return Sparsity(cells=cells - leading * rows, distinct=dict(sorted(distinct.items())))


def distinct_values(storage: Storage, shards: Sequence[Shard], schema: Schema) -> list[int]:
    """For each feature. Values seen once and twice tell of those not seen (Chao, 1984)."""
    leading, known = len(schema.leading), schema.category_counts
    columns, total = leading + len(known), sum(shard.rows for shard in shards)
    lines = sample_lines(storage, shards, max(_DISTINCT_CELLS // columns, 256))
    table = np.sort(parser(shards[0].path, columns)(b"".join(lines))[:, leading:].T, axis=1)
    # A value starts where it differs from the one before. So does every NaN, and the end.
    starts = np.ones((len(table), len(lines) + 2), bool)
    starts[:, 1 : len(lines)] = table[:, 1:] != table[:, :-1]
    firsts = starts[:, :-2] & ~np.isnan(table)
    once = (firsts & starts[:, 1:-1]).sum(axis=1)
    twice = (firsts & ~starts[:, 1:-1] & starts[:, 2:]).sum(axis=1)
    unseen = once * (once - 1) // (2 * twice + 2) * (len(lines) < total)
    found = np.minimum(firsts.sum(axis=1) + unseen, min(total, _MOST_DISTINCT))
    return [count or estimate for count, estimate in zip(known, found.tolist(), strict=True)]
