"""Concordance: of hazard ratios with Cox's labels, and of predicted times with bounds.

As in XGBoost, a positive label of Cox's is the time of an event. Any other is minus the time at
which the row was censored.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...runtime.objectives.cox import steps_from_latest

Floats = NDArray[np.floating[Any]]


def concordance(labels: Floats, hazards: Floats, weights: Floats) -> float:
    """Harrell's C: of the pairs whose order is known, the share that the hazards put in order.

    The order is known if the times differ and the earlier is that of an event. A pair counts by
    the product of its weights, and half if its hazards are equal. NaN without a pair.
    """
    lead, pairs = pairs_with_earlier_steps(steps_from_latest(labels), hazards, weights)
    event_weights = weights * (labels > 0)
    if not (all_pairs := float(event_weights @ pairs)):
        return math.nan
    return 0.5 + float(event_weights @ lead) / (2 * all_pairs)


def concordance_of_times(lowers: Floats, uppers: Floats, times: Floats, weights: Floats) -> float:
    """Harrell's C for bounds. A pair's order is known if one row's bounds end before the other's.

    A censored row outlasts an event at its lower bound.
    """
    lead, pairs = pairs_of_bounds(lowers, uppers, times, weights).sum(axis=1)
    return float(0.5 + lead / (2 * pairs)) if pairs else math.nan


def pairs_of_bounds(
    lowers: Floats, uppers: Floats, times: Floats, weights: Floats, as_later: bool = False
) -> Floats:
    """Weigh the pairs in which each row is the earlier: concordant less discordant, and all."""
    ranks = 2 * np.unique(np.concatenate([uppers, lowers]), return_inverse=True)[1]
    ranks[len(uppers) :] += lowers < uppers
    # Each row enters twice: one bound looks for pairs, and the other is found and has the weight.
    if as_later:
        steps, hazards = np.roll(ranks, len(uppers)), times
    else:
        steps, hazards = ranks.max() - ranks, -times
    found = np.concatenate([np.zeros_like(weights), weights])
    by_bound = np.array(pairs_with_earlier_steps(steps, np.tile(hazards, 2), found))
    return by_bound[:, : len(weights)] * weights


def pairs_with_earlier_steps(
    steps: NDArray[np.intp], hazards: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Weigh the rows of the steps before each row's: lower hazards less higher ones, and all."""
    ranks = np.unique(hazards, return_inverse=True)[1]
    lower, higher = (
        _with_lower_rank(steps, each, weights) for each in (ranks, ranks.max() - ranks)
    )
    return lower - higher, np.append(0, np.cumsum(np.bincount(steps, weights)))[steps]


def _with_lower_rank(steps: NDArray[np.intp], ranks: NDArray[np.intp], weights: Floats) -> Floats:
    """For each row, the weight of the rows of an earlier step with a lower rank.

    Each pair is counted at the highest bit in which its ranks differ, so this takes a pass over
    the rows for each bit, and not one for each row.
    """
    order = np.lexsort([-ranks, steps])  # so that no row follows a lower one of its own step
    totals = np.zeros(len(order))
    for bit in reversed(range(int(ranks.max()).bit_length())):
        # Rows whose higher bits are equal are now adjacent, and still in the order of their steps.
        shifted = ranks[order] >> bit
        is_high = (shifted & 1).astype(bool)
        low_before = np.append(0, np.cumsum(np.where(is_high, 0, weights[order])))
        starts = np.flatnonzero(np.diff(shifted >> 1, prepend=-1))
        before_run = np.repeat(low_before[starts], np.diff(starts, append=len(order)))
        totals[order] += is_high * (low_before[:-1] - before_run)
        order = np.concatenate([order[~is_high], order[is_high]])
    return totals
