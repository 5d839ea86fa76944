"""Find equal rows in bounded memory, by 128-bit hashes that are shuffled into buckets."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ....common.executor import Shared
from ..shuffle import Spill, SpillWriter, gather

_ROWS_OF_A_BUCKET, _MOST_BUCKETS = 2**17, 256  # a task holds one bucket in memory

RowNumbers = NDArray[np.uint64]


def bucket_count(rows: int) -> int:
    return min(1 + rows // _ROWS_OF_A_BUCKET, _MOST_BUCKETS)


@dataclass(frozen=True)
class Hashed:
    """The spilled hashes of consecutive rows: two hashes and a row number, from 0, for each."""

    rows: int
    spills: list[Spill]


class RowHasher:
    def __init__(self, shared: Shared, buckets: int) -> None:
        self._writer, self._buckets, self._rows = SpillWriter(shared, buckets), buckets, 0

    def add(self, columns: Sequence[pl.Series]) -> None:
        frame = pl.DataFrame({str(number): column for number, column in enumerate(columns)})
        hashes = [frame.hash_rows(seed).to_numpy() for seed in (1, 2)]
        numbers = np.arange(self._rows, self._rows + len(frame), dtype=np.uint64)
        buckets = (hashes[0] % self._buckets).astype(np.uint8)
        entries = np.column_stack([*hashes, numbers])[np.argsort(buckets, kind="stable")]
        cuts = np.append(0, np.cumsum(np.bincount(buckets))) * 3 * entries.itemsize
        self._writer.add(entries.reshape(-1).view(np.uint8).data, cuts.tolist())
        self._rows += len(frame)

    def close(self) -> Hashed:
        return Hashed(self._rows, self._writer.flush())


def repeats(table: Sequence[Hashed], bucket: int) -> tuple[RowNumbers, RowNumbers]:
    """Find a bucket's duplicates: their row numbers, and those of the rows that they repeat."""
    firsts = accumulate((each.rows for each in table), initial=0)
    offsets = [first for each, first in zip(table, firsts, strict=False) for _ in each.spills]
    blocks = gather([spill for each in table for spill in each.spills], bucket)
    entries = np.concatenate(
        [
            np.frombuffer(block, np.uint64).reshape(-1, 3) + np.array([0, 0, offset], np.uint64)
            for block, offset in zip(blocks, offsets, strict=True)
        ]
    )
    ordered = np.sort(entries[:, 0])
    if not (ordered[1:] == ordered[:-1]).any():
        return np.empty(0, np.uint64), np.empty(0, np.uint64)
    entries = entries[np.lexsort([entries[:, 1], entries[:, 0]])]  # stable, so by row too
    is_first = np.append(True, (entries[1:, :2] != entries[:-1, :2]).any(axis=1))
    rows = entries[:, 2]
    return rows[~is_first], rows[is_first][np.cumsum(is_first) - 1][~is_first]
