"""Rules that say which rows are held out.

A rule sees a batch, and how many rows of each class come before it. So its answer does not depend
on how the table is split, and every pass over the table gets the same one.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ....runtime.util.hashing import Stream, hash64
from ...readers.arrays import Integers, Mask
from ..shards.partitioning import class_ranks, round_robin

TRAIN, VALIDATION, UNUSED = SIDES = range(3)
_WINDOW = 64

Sides = NDArray[np.int8]
Keys = NDArray[np.uint64]


class Rule(Protocol):
    def sides(self, strata: Integers, keys: Keys, before: Integers) -> Sides:
        """Each row's side. `strata` are classes, or groups in ranking; `keys` a SplitKey's."""


class NoHoldOut:
    def sides(self, strata: Integers, keys: Keys, before: Integers) -> Sides:
        return np.full(len(strata), TRAIN, np.int8)


@dataclass(frozen=True)
class RandomRows:
    rows: Integers  # of each class
    held: Integers  # how many of those are held out
    seed: int

    def sides(self, strata: Integers, keys: Keys, before: Integers) -> Sides:
        return self._draw(strata, class_ranks(strata, before))[0].astype(np.int8)

    def held_among(self, before: Integers) -> Integers:
        """How many of the first `before[c]` rows of each class c are held out."""
        return self._draw(np.arange(len(before)), before)[1]

    def _draw(self, classes: Integers, ranks: Integers) -> tuple[Mask, Integers]:
        """Whether each row is held out, and how many of its class are before it.

        In each 64-row window of a class, its share of the rows is held out: those with the
        smallest hashes. That gives exact counts, at random, and all along the file.
        """
        windows, positions = np.divmod(ranks, _WINDOW)
        keys, key_of_row = np.unique(windows * len(self.held) + classes, return_inverse=True)
        window, its_class = np.divmod(keys[:, None], len(self.held))

        total = self.rows[its_class]
        share, start = self.held[its_class] / np.maximum(total, 1), window * _WINDOW
        earlier = np.rint(start * share).astype(np.int64)
        quota = np.rint(np.minimum(start + _WINDOW, total) * share) - earlier
        places = start + np.arange(_WINDOW)
        drawn = hash64(self.seed, Stream.HELD_OUT_ROWS, its_class, places)
        drawn[places >= total] = np.iinfo(np.uint64).max
        picked = drawn.argsort(axis=1).argsort(axis=1) < quota
        held_before = earlier + picked.cumsum(axis=1) - picked
        return picked[key_of_row, positions], held_before[key_of_row, positions]


@dataclass(frozen=True)
class RandomFold:
    """Stratified k-fold: the rows of each class go to the folds by round robin."""

    rows: Integers  # of each class
    fold: int
    folds: int
    seed: int

    def sides(self, strata: Integers, keys: Keys, before: Integers) -> Sides:
        ranks = class_ranks(strata, before)
        folds = round_robin(self.rows, self.folds, strata, ranks, self.seed, Stream.FOLD)
        return np.array(folds == self.fold, np.int8)


@dataclass(frozen=True)
class ByKey:
    """Cuts divide the keys into ranges, and each range is on one side."""

    cuts: Keys  # the lowest key of each range but the first
    of_ranges: Sides

    def sides(self, strata: Integers, keys: Keys, before: Integers) -> Sides:
        return self.of_ranges[np.searchsorted(self.cuts, keys, side="right")]


@dataclass(frozen=True)
class WithGap:
    """Leaves out another rule's training rows from a key on."""

    rule: Rule
    start: np.uint64

    def sides(self, strata: Integers, keys: Keys, before: Integers) -> Sides:
        sides = self.rule.sides(strata, keys, before)
        return np.where((sides == TRAIN) & (keys >= self.start), np.int8(UNUSED), sides)


@dataclass(frozen=True)
class ByGroup:
    of_groups: Sides

    def sides(self, strata: Integers, keys: Keys, before: Integers) -> Sides:
        return self.of_groups[strata]
