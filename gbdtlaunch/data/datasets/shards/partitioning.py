"""Assign each row to a shard of its channel.

The shard follows from a row's class, its rank within that class and the seed. So a split needs to
know only how many rows of each class come before it, and the shards do not depend on how the table
is split. A regression table is one class.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ....config.spec import Order
from ....runtime.util.hashing import Stream, hash64
from ...readers.arrays import Integers


class Partitioner(Protocol):
    @property
    def shards(self) -> int: ...

    def assign(self, strata: Integers, before: Integers) -> Integers:
        """Find each row's shard. `before` counts the channel's earlier rows of each class."""


@dataclass(frozen=True)
class ClassPartitioner:
    """Assigns rows one by one, so that the shards differ by at most one row."""

    rows: Integers  # the number of rows in each class
    shards: int
    order: Order
    seed: int

    def assign(self, strata: Integers, before: Integers) -> Integers:
        if self.order == "mixed":
            ranks = class_ranks(strata, before)
            return round_robin(self.rows, self.shards, strata, ranks, self.seed, Stream.SHARD)
        size, longer = divmod(int(self.rows.sum()), self.shards)
        ends = np.cumsum(size + (np.arange(self.shards) < longer))
        first = int(before.sum())
        return np.searchsorted(ends, np.arange(first, first + len(strata)), side="right")


def class_ranks(classes: Integers, before: Integers) -> Integers:
    """For each row, how many rows of its class come before it."""
    counts = np.bincount(classes, minlength=len(before))
    ranks = np.empty(len(classes), np.int64)
    shifts = np.repeat(before - (np.cumsum(counts) - counts), counts)
    ranks[np.argsort(classes.astype(np.int16), kind="stable")] = np.arange(len(classes)) + shifts
    return ranks


def round_robin(
    rows: Integers, parts: int, classes: Integers, ranks: Integers, seed: int, stream: Stream
) -> Integers:
    """Each class goes round the parts, starting where the class before it will stop.

    Every full round starts at a random part, so that a pattern in the file with the period of the
    part count does not end up in one part. `rows` counts the rows of each class.
    """
    rounds = ranks // parts
    is_full = rounds < (rows // parts)[classes]
    starts = (np.cumsum(rows) - rows)[classes]
    drawn = (hash64(seed, stream, classes, rounds) >> 33).astype(np.int64)
    return (np.where(is_full, drawn, starts) + ranks) % parts


def nearest_cuts(rows: Integers, wanted: NDArray[np.float64]) -> Integers:
    """Cut a run of blocks where the rows so far come nearest to those wanted. No part is empty."""
    cuts = np.searchsorted(np.cumsum(rows) - rows / 2, wanted)
    behind = np.arange(1, len(wanted) + 1)
    return np.maximum.accumulate(np.clip(cuts - behind, 0, len(rows) - len(wanted) - 1)) + behind
