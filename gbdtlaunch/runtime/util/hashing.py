"""Random numbers that depend only on their keys: the same in any order, process or version."""

from enum import IntEnum, unique

import numpy as np
from numpy.typing import ArrayLike, NDArray


@unique
class Stream(IntEnum):
    """A key for each use of `--seed`, so that their random numbers are independent.

    Shards follow from these values, which must never change.
    """

    SHARD = 1
    HELD_OUT_ROWS = 2
    SAMPLE = 3
    HELD_OUT_GROUPS = 4
    GROUP_ORDER = 5
    FOLD = 6
    ENTITY = 7
    CROSS_FIT = 11
    NEGATIVES = 21


def hash64(*keys: ArrayLike) -> NDArray[np.uint64]:
    """A 64-bit hash (SplitMix64) of some non-negative integers or arrays of them."""
    state = np.zeros(1, np.uint64)
    for key in keys:
        state = state + np.asarray(key).astype(np.uint64) + 0x9E3779B97F4A7C15
        state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9
        state = (state ^ (state >> 27)) * 0x94D049BB133111EB
        state ^= state >> 31
    return state


def derived_seed(seed: int, part: int) -> int:
    """A seed for one class or expert. In XGBoost, nearby seeds would share random streams."""
    return int(np.random.SeedSequence([seed, part]).generate_state(1)[0])
