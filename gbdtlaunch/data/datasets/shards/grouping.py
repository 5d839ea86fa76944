"""Partitioning for ranking, where a group's rows must stay together."""

import heapq
import zlib
from pathlib import Path

import numpy as np

from ....common.errors import Refused
from ....common.text import count
from ....config.spec import Order
from ....runtime.shards import sparse
from ....runtime.shards.reading import parser
from ....runtime.util.hashing import Stream, hash64
from ...preprocess.schema import Schema
from ...readers import arrays
from ...readers.arrays import Array, Integers
from ..manifest import Shard
from .formats import Codec
from .partitioning import nearest_cuts

_PARSED_CELLS = 2**20


def held_out_groups(rows: Integers, fraction: float, seed: int, place: str) -> Integers:
    """The rows of each group that go to validation: all of them, or none."""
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
    """The largest group first, each to the emptiest shard."""
    loads, dealt = [(0, shard) for shard in range(shards)], np.zeros(len(rows), np.int64)
    for group in np.lexsort(
        [hash64(seed, Stream.GROUP_ORDER, np.arange(len(rows))), -rows]
    ).tolist():
        load, dealt[group] = loads[0]
        heapq.heapreplace(loads, (load + int(rows[group]), loads[0][1]))
    return dealt


def _in_blocks(rows: Integers, shards: int) -> Integers:
    cuts = nearest_cuts(rows, rows.sum() * np.arange(1, shards) / shards)
    return np.searchsorted(cuts, np.arange(len(rows)), side="right")


def regroup(format: Codec, schema: Schema, path: Path, shard: Shard) -> Shard:
    """Bring each group's rows together."""
    if shard.bytes >= 2**31:
        cause = f"a shard of {count(shard.rows, 'row')} is past the limit of 2 GiB for ranking"
        raise Refused(cause, shard.path, "Use more shards.")
    rows = format.rows(path.read_bytes(), schema.width)
    order = np.argsort(_groups(rows, schema, shard.path), kind="stable")
    content = arrays.content(arrays.pick(rows, order))
    path.write_bytes(content)
    return shard.model_copy(update={"crc32": zlib.crc32(content)})


def _groups(rows: Array, schema: Schema, name: str) -> Array:
    position = len(schema.leading) - 1
    if schema.is_sparse:
        cells = np.frombuffer(arrays.content(rows), sparse.CELL)
        return cells["value"][cells["column"] == position]
    parse, step = parser(name, schema.width), max(1, _PARSED_CELLS // schema.width)
    blocks = (arrays.content(rows[start : start + step]) for start in range(0, len(rows), step))
    return np.concatenate([parse(block.tobytes())[:, position].copy() for block in blocks])
