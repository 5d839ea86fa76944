"""Sample a channel's rows by reading a few ranges of its shards."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ....store.base import Storage
from ...preprocess.schema import Schema
from ..manifest import Shard, Sparsity
from .formats import ShardFormat, Sparse, format_of

_WINDOWS = 64
_DISTINCT_CELLS, _MOST_DISTINCT = 2**20, 2**16


def rows_between(storage: Storage, shard: Shard, start: int, length: int) -> list[bytes]:
    """Read a range of a shard's bytes, and return the whole rows in it."""
    return format_of(shard).rows_between(storage, shard, start, length)


def sample_lines(storage: Storage, shards: Sequence[Shard], rows: int) -> list[bytes]:
    """Read about `rows` rows, from evenly spread ranges since a shard keeps its table's order."""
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


def sampled_facts(
    storage: Storage, shards: Sequence[Shard], format: ShardFormat, schema: Schema
) -> dict[str, Any]:
    """Estimate how many distinct values the features have, as fields of the manifest."""
    if isinstance(format, Sparse):
        return {"distinct": [], "sparsity": _sparsity(storage, shards, format)}
    return {"distinct": _distinct_values(storage, shards, format, schema.category_counts)}


def _sparsity(storage: Storage, shards: Sequence[Shard], format: Sparse) -> Sparsity:
    """A rare feature's sampled values tend to all differ, so the table's count caps its own."""
    leading, rows = format.layout.leading, sum(shard.rows for shard in shards)
    cells = sum(shard.bytes for shard in shards) // format.CELL.itemsize
    lines = sample_lines(storage, shards, max(_DISTINCT_CELLS * rows // cells, 256))
    sample = np.frombuffer(b"".join(lines), format.CELL)
    sample, scale = sample[sample["column"] >= leading], rows / max(len(lines), 1)

    def estimates(groups: Any, repeats: Any) -> Any:
        seen, once, twice = (np.bincount(groups, w) for w in (None, repeats == 1, repeats == 2))
        by_chao = np.where(twice > 0, once**2 / np.maximum(2 * twice, 1), np.inf)
        return (seen + np.minimum(by_chao, once * max(scale - 1, 0))).astype(np.int64)

    _, repeats = np.unique(sample["value"], return_counts=True)
    in_table = estimates(np.zeros(len(repeats), np.intp), repeats).max(initial=1)
    pairs, repeats = np.unique(sample.view(np.uint64), return_counts=True)
    found = estimates(pairs.view(format.CELL)["column"], repeats)
    found = np.minimum(found[found > 0], min(in_table, _MOST_DISTINCT))
    distinct = Counter(found.tolist()) + Counter({0: format.layout.features - len(found)})
    return Sparsity(cells=cells - leading * rows, distinct=dict(sorted(distinct.items())))


def _distinct_values(
    storage: Storage, shards: Sequence[Shard], format: ShardFormat, known: Sequence[int]
) -> list[int]:
    """Estimate each feature's count from the values seen once and twice (Chao, 1984).

    `known` has the count of each categorical feature, and 0 for the others.
    """
    total = sum(shard.rows for shard in shards)
    lines = sample_lines(storage, shards, max(_DISTINCT_CELLS // format.layout.width, 256))
    table = np.sort(format.parse(b"".join(lines)).features.T, axis=1)
    # A value starts where it differs from the one before. So does every NaN, and the end.
    starts = np.ones((len(table), len(lines) + 2), bool)
    starts[:, 1 : len(lines)] = table[:, 1:] != table[:, :-1]
    firsts = starts[:, :-2] & ~np.isnan(table)
    once = (firsts & starts[:, 1:-1]).sum(axis=1)
    twice = (firsts & ~starts[:, 1:-1] & starts[:, 2:]).sum(axis=1)
    unseen = once * (once - 1) // (2 * twice + 2) * (len(lines) < total)
    found = np.minimum(firsts.sum(axis=1) + unseen, min(total, _MOST_DISTINCT))
    return [count or estimate for count, estimate in zip(known, found.tolist(), strict=True)]
