"""Weight ranking groups so that the gradients do not depend on which worker holds a group.

XGBoost divides a group's weight by the mean weight of the groups on its own worker, so a worker
with heavy groups would count for no more than one with light groups. No parameter turns that off.
Instead each worker adds filler groups, which bring its mean to that of all the workers. A filler
has a single row, so it forms no pair, and has neither gradient nor hessian.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ..collective import allgather

Weights = NDArray[np.float32]


def balance_group_weights(weights: Weights) -> tuple[Weights, Weights]:
    """This worker's weights, scaled to a mean of 1 over all workers, and those of its fillers.

    Every worker must call this. The scaling turns any constant weight into exactly 1.
    """
    scaled = (weights.astype(np.float64) / (_mean_over_workers(weights) or 1)).astype(np.float32)
    mean = _mean_over_workers(scaled)  # which rounding has moved slightly from 1
    total = math.fsum(scaled.tolist())
    if len(scaled) and total / len(scaled) == mean:
        return scaled, np.zeros(0, np.float32)
    fillers = np.zeros(max(0, math.ceil(total / (mean or 1)) - len(scaled)) + 2, np.float32)
    lacking = mean * (len(scaled) + len(fillers)) - total
    # One float32 is too coarse for the sum to come out exact, so a second takes the remainder.
    fillers[0] = lacking * (1 - 2**-20)
    fillers[1] = lacking - float(fillers[0])
    return scaled, fillers


def _mean_over_workers(weights: Weights) -> float:
    own = np.array([[math.fsum(weights.tolist()), len(weights)]])
    total, groups = map(math.fsum, np.vstack(list(allgather(own))).T)
    return total / max(groups, 1)
