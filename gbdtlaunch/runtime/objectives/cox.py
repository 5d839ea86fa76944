"""Cox's partial likelihood with row weights, using Breslow's rule for tied times.

A row of weight 2 counts as two rows, both as an event and in the risk sets of other events.
XGBoost leaves the weights out of its risk sets and out of `cox-nloglik`, and its gradients at tied
times depend on the order of the rows. Either fault also makes all the hazards drift each round,
until they overflow or reach 0. Without weights or ties, these are XGBoost's numbers.

As in XGBoost, a positive label is the time of an event. Any other label is minus the time at which
the row was censored.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]


def steps_from_latest(labels: Floats) -> NDArray[np.intp]:
    """For each row, count the distinct times that are later than its own."""
    return np.unique(-np.abs(labels), return_inverse=True)[1]


class PartialLikelihood:
    """The loss of a fixed set of rows, whose times are sorted only once."""

    def __init__(self, labels: Floats, weights: Floats) -> None:
        self._steps, self._weights = steps_from_latest(labels), weights.astype(np.float64)
        self._event_weights = self._weights * (labels > 0)
        self._events_by_step = np.bincount(self._steps, self._event_weights)

    def loss(self, hazards: Floats) -> float:
        """Return `cox-nloglik`, the negative log likelihood per event, or NaN with no event."""
        is_event = self._event_weights > 0
        if not is_event.any():
            return math.nan
        with np.errstate(all="ignore"):
            losses = np.log(self._at_risk(hazards)[self._steps[is_event]] / hazards[is_event])
        return float(np.average(losses, weights=self._event_weights[is_event]))

    def gradients(self, margins: Floats) -> tuple[Floats, Floats]:
        """Return each row's gradient and hessian with respect to its log hazard."""
        hazards = np.exp(margins.astype(np.float64) - margins.max())
        at_risk = np.maximum(self._at_risk(hazards), 1e-150)  # its square must not round to 0
        first, second = (
            np.cumsum((self._events_by_step / at_risk**power)[::-1])[::-1][self._steps]
            for power in (1, 2)
        )
        expected_events = self._weights * hazards * first
        # A weight above 1 gets the hessian of that many copies. The same formula could turn
        # negative for a weight below 1, which therefore gets its exact second derivative.
        own_share = self._weights * np.minimum(self._weights, 1) * hazards**2 * second
        return expected_events - self._event_weights, np.maximum(expected_events - own_share, 0)

    def _at_risk(self, hazards: Floats) -> Floats:
        """For each step, sum the weighted hazards of the rows that last at least that long."""
        return np.cumsum(np.bincount(self._steps, self._weights * hazards))
