"""The exact quantile of the residuals in each leaf, over the rows of all the workers.

No residual leaves its worker. The workers find each quantile a few bits at a time, by adding up
how much weight each has below some candidate values. All sums are of integers, so the result does
not depend on how the rows are divided.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .collective import allgather, sum_over_workers

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]

# With 4, a tree takes 9 allreduces and 2 kB a leaf, which is half of one feature's histogram.
_BITS_PER_ALLREDUCE = 4
_SIGN_BIT = 2**31


def integer_weights(weights: Floats) -> Integers:
    """Scale the weights by the largest power of 2 at which their sum cannot overflow.

    This is a collective call.
    """
    own = np.array([[len(weights), weights.max(initial=0)]], np.float64)
    rows, heaviest = np.vstack(list(allgather(own))).T
    exponent = 62 - int(rows.sum()).bit_length() - math.frexp(heaviest.max())[1]
    scaled: Integers = np.ceil(np.ldexp(weights.astype(np.float64), exponent)).astype(np.int64)
    return scaled


def leaf_quantiles(
    leaves: NDArray[np.int32], count: int, residuals: Floats, weights: Integers | None, alpha: float
) -> Floats:
    """Return the `alpha` quantile in each of `count` leaves, or NaN for a leaf with no row.

    This is a collective call. It follows XGBoost's rules: without weights it interpolates at rank
    alpha * (rows + 1), and with them it takes the first residual that reaches alpha of the weight.
    """
    alpha = float(np.float32(alpha))
    rows = _SortedResiduals(leaves, count, residuals, weights)
    totals = rows.totals()
    if weights is None:
        rank = alpha * (totals + 1)
        neighbours = np.floor(rank).astype(np.int64)[:, None] + [0, 1]
        low, high = rows.first_to_reach(np.clip(neighbours, 1, totals[:, None])).T
        found = low + (rank - np.floor(rank)) * (high - low)
    else:
        share = (alpha * totals).astype(np.float32)  # XGBoost's rounding, which decides ties
        wanted = np.clip(np.ceil(share).astype(np.int64), 1, totals)
        [found] = rows.first_to_reach(wanted[:, None]).T
    return np.where(totals > 0, found, np.nan).astype(np.float32)


class _SortedResiduals:
    """This worker's rows as sorted keys, each with the leaf above the 32 bits of the residual."""

    def __init__(
        self, leaves: NDArray[np.int32], count: int, residuals: Floats, weights: Integers | None
    ) -> None:
        self._keys = leaves.astype(np.int64) << 32
        self._keys += _flip_negatives(residuals.view(np.int32))
        self._keys += _SIGN_BIT
        self._cumulative_weights = None
        if weights is None:
            self._keys.sort()
        else:
            order = np.argsort(self._keys)
            self._keys = self._keys[order]
            self._cumulative_weights = np.append(0, np.cumsum(weights[order]))
        self._leaf_starts = np.arange(count, dtype=np.int64) << 32

    def totals(self) -> Integers:
        """Return each leaf's weight over all the workers."""
        starts = self._leaf_starts
        return sum_over_workers(self._weight_below(starts + 2**32) - self._weight_below(starts))

    def first_to_reach(self, wanted: Integers) -> Floats:
        """Return the lowest residuals at which each leaf's cumulative weight reaches `wanted`.

        `wanted` has a row for each leaf.
        """
        starts = self._leaf_starts[:, None]
        in_earlier_leaves = self._weight_below(starts)[..., None]
        bits, digits = np.zeros_like(wanted), np.arange(1, 2**_BITS_PER_ALLREDUCE, dtype=np.int64)
        for shift in reversed(range(0, 32, _BITS_PER_ALLREDUCE)):
            candidates = (starts + bits)[..., None] + (digits << shift)
            below = sum_over_workers(self._weight_below(candidates) - in_earlier_leaves)
            bits += (below < wanted[..., None]).sum(axis=-1) << shift
        return _flip_negatives((bits - _SIGN_BIT).astype(np.int32)).view(np.float32)

    def _weight_below(self, keys: Integers) -> Integers:
        rows = np.searchsorted(self._keys, keys)
        return rows if self._cumulative_weights is None else self._cumulative_weights[rows]


def _flip_negatives(bits: NDArray[np.int32]) -> NDArray[np.int32]:
    """Turn the bits of floats into integers that sort as the floats do, or back again."""
    return bits ^ ((bits >> 31) & np.int32(_SIGN_BIT - 1))
