"""Exact quantiles of 64-bit keys, in memory that does not grow with the rows.

The keys wait in temporary files. They are counted by their first 16 bits, then those near a
quantile by their next 16, and so on: a radix selection.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ....common.executor import Executor, Shared
from ...preprocess.shuffle import Spill, SpillWriter
from ...readers.arrays import Integers
from ..shards.partitioning import nearest_cuts
from .rules import Keys

T = TypeVar("T")
_BITS = 16
_DESCRIPTION = "Finding the cut"


def quantile_cuts(
    keys_of: Callable[[T], Iterable[Keys]],
    items: Sequence[T],
    shares: NDArray[np.float64],
    executor: Executor,
) -> Keys | None:
    """For each share, the key that has most nearly that share of all keys below it.

    The cuts differ, and no range between them is empty. None if there are too few distinct keys.
    """
    store = partial(_store, keys_of, executor.shared)
    spills = [spill for _, some in executor.map_runs(store, items, _DESCRIPTION) for spill in some]
    # The bins that hold keys: where each starts, and how many it holds. `wide` are to be divided.
    starts, rows = np.zeros(1, np.uint64), np.zeros(1, np.int64)
    wide = np.zeros(1, np.int64)
    for shift in range(64 - _BITS, -1, -_BITS):
        found = np.zeros(len(wide) << _BITS, np.int64)
        count = partial(_count, starts[wide], shift)
        for places, counts in executor.map(count, spills, _DESCRIPTION):
            found[places] += counts
        filled = np.flatnonzero(found)
        if not len(filled):
            return None
        parents, digits = np.divmod(filled, 1 << _BITS)
        narrow = starts[wide][parents] | digits.astype(np.uint64) << np.uint64(shift)
        starts = np.append(np.delete(starts, wide), narrow)
        order = np.argsort(starts)
        starts, rows = starts[order], np.append(np.delete(rows, wide), found[filled])[order]
        if len(rows) <= len(shares):
            wide = np.arange(len(rows))
        else:
            wide = np.unique(np.searchsorted(np.cumsum(rows), shares * rows.sum()))
    return starts[nearest_cuts(rows, shares * rows.sum())] if len(rows) > len(shares) else None


def _store(keys_of: Callable[[T], Iterable[Keys]], shared: Shared, run: Sequence[T]) -> list[Spill]:
    writer = SpillWriter(shared, 1)
    for keys in (keys for item in run for keys in keys_of(item)):
        writer.add(memoryview(keys.tobytes()), [0, keys.nbytes])
    return writer.flush()


def _count(starts: Keys, shift: int, spill: Spill) -> tuple[Integers, Integers]:
    """The narrower bins that hold keys, numbered through all the wide ones, and their counts."""
    prefixes = np.frombuffer(spill.read(0), np.uint64) >> np.uint64(shift)
    firsts = starts >> np.uint64(shift)
    parents = np.maximum(np.searchsorted(firsts, prefixes, side="right") - 1, 0)
    digits = prefixes - firsts[parents]
    is_inside = (prefixes >= firsts[0]) & (digits < 1 << _BITS)
    places = (parents[is_inside] << _BITS) + digits[is_inside].astype(np.int64)
    return np.unique(places, return_counts=True)
