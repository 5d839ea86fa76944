"""Partitioning for ranking, where a group's rows must stay together."""

import heapq
import zlib
from pathlib import Path

import numpy as np

from ....common.errors import Refused
from ....common.text import count
from ....config.spec import Order
from ....runtime.util.hashing import Stream, hash64
from ...readers import arrays
from ...readers.arrays import Array, Integers
from ..manifest import Shard
from .formats import ShardFormat
from .partitioning import nearest_cuts

_PARSED_BYTES = 2**22


def held_out_groups(rows: Integers, fraction: float, seed: int, place: str) -> Integers:
    """Choose whole groups for validation, and return how many rows of each group that takes."""
    drawn = np.flatnonzero(rows)[
        np.argsort(hash64(seed, Stream.HELD_OUT_GROUPS, np.flatnonzero(rows)))
    ]
    if len(drawn) < 2:
        raise Refused(
            "one group cannot be split", place, "Leave out --validation, or check --group."
        )
    taken = 1 + int(np.abs(np.cumsum(rows[drawn[:-1]]) - fraction * rows.sum()).argmin())
    held = np.zeros_like(rows)
    held[drawn[:taken]] = rows[drawn[:taken]]
    return held


class GroupPartitioner:
    """Gives a channel's groups to its shards, as evenly as whole groups allow."""

    def __init__(self, rows: Integers, shards: int, order: Order, seed: int) -> None:
        self.shards, self._shard_of = shards, np.zeros(len(rows), np.int64)
        present = np.flatnonzero(rows)
        rows = rows[present]
        own = _in_blocks(rows, shards) if order == "keep" else balanced(rows, shards, seed)
        self._shard_of[present] = own

    def assign(self, strata: Integers, before: Integers) -> Integers:
        return self._shard_of[strata]


def balanced(rows: Integers, shards: int, seed: int) -> Integers:
    """Assign the groups from largest to smallest, each to the shard with the fewest rows."""
    loads, shard_of = [(0, shard) for shard in range(shards)], np.zeros(len(rows), np.int64)
    for group in np.lexsort(
        [hash64(seed, Stream.GROUP_ORDER, np.arange(len(rows))), -rows]
    ).tolist():
        load, shard_of[group] = loads[0]
        heapq.heapreplace(loads, (load + int(rows[group]), loads[0][1]))
    return shard_of


def _in_blocks(rows: Integers, shards: int) -> Integers:
    cuts = nearest_cuts(rows, rows.sum() * np.arange(1, shards) / shards)
    return np.searchsorted(cuts, np.arange(len(rows)), side="right")


def regroup(format: ShardFormat, path: Path, shard: Shard) -> Shard:
    """Sort a shard's file by group, keeping the order within each group."""
    if shard.bytes >= 2**31:
        cause = f"a shard of {count(shard.rows, 'row')} is past the limit of 2 GiB for ranking"
        raise Refused(cause, shard.path, "Use more shards.")
    rows = format.split_rows(path.read_bytes())
    order = np.argsort(_groups(format, rows, shard), kind="stable")
    content = arrays.content(arrays.pick(rows, order))
    path.write_bytes(content)
    return shard.model_copy(update={"crc32": zlib.crc32(content)})


def _groups(format: ShardFormat, rows: Array, shard: Shard) -> Array:
    """Find each row's group, parsing a few rows at a time to bound the memory."""
    step, groups = max(1, _PARSED_BYTES * shard.rows // shard.bytes), []
    for start in range(0, len(rows), step):
        parsed = format.parse(arrays.content(rows[start : start + step]).tobytes())
        groups.append(np.array(parsed.group))  # a copy, which lets the features be freed
    return np.concatenate(groups)
