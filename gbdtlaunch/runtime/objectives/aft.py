"""The likelihood of censored times under an accelerated failure time (AFT) model.

The logarithm of a time is the margin plus scaled noise. A row's time lies between its bounds:
equal ones give it exactly, a lower one of 0 is left-censored, and an infinite upper one
right-censored.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from .base import Params
from .objective import objective_of

Floats = NDArray[np.floating[Any]]
Curve = Callable[[Floats], Floats]

_MOST_LOSS = -math.log(1e-12)  # XGBoost's limit on a row's loss
_REACH = 10  # how many scales beyond the outermost bound the best margin is looked for


class _Noise(NamedTuple):
    """The logarithms of a distribution's density, and of its two tails."""

    density: Curve
    below: Curve
    above: Curve


def _exp(z: Floats) -> Floats:
    return np.exp(np.minimum(z, 200))  # so that a sum of losses stays finite


_NOISES = {
    "normal": _Noise(
        lambda z: -(z**2 + math.log(math.tau)) / 2, special.log_ndtr, lambda z: special.log_ndtr(-z)
    ),
    "logistic": _Noise(
        lambda z: special.log_expit(z) + special.log_expit(-z),
        special.log_expit,
        lambda z: special.log_expit(-z),
    ),
    "extreme": _Noise(
        lambda z: z - _exp(z),
        lambda z: np.where(z < -30, z, np.log(-np.expm1(-_exp(z)))),
        lambda z: np.where(z < np.inf, -_exp(z), -z),
    ),
}


@dataclass(frozen=True)
class TimeDistribution:
    noise: _Noise
    scale: float

    @classmethod
    def of(cls, params: Params) -> "TimeDistribution":
        objective = objective_of(params)
        name = objective.parameter("aft_loss_distribution", params)
        return cls(_NOISES[name], objective.parameter("aft_loss_distribution_scale", params))

    def losses(self, lowers: Floats, uppers: Floats, margins: Floats) -> Floats:
        """Each row's `aft-nloglik`, as XGBoost computes it."""
        return np.minimum(-self._log_likelihoods(lowers, uppers, margins), _MOST_LOSS)

    def survival(self, times: Floats, margins: Floats) -> Floats:
        """The probability that the event comes after the time."""
        with np.errstate(divide="ignore"):
            return np.exp(self.noise.above((np.log(times) - margins) / self.scale))

    def best_constant(self, lowers: Floats, uppers: Floats, weights: Floats) -> float:
        """The one predicted time of the highest likelihood. Its loss has a single minimum."""
        from scipy.optimize import minimize_scalar  # slow to import

        def loss(margin: float) -> float:
            return -float((self._log_likelihoods(lowers, uppers, margin) * weights).sum())

        bounds = np.concatenate([lowers[lowers > 0], uppers[uppers < np.inf]])
        if not len(bounds):
            return 1.0
        reach = min(_REACH * self.scale, _REACH)
        ends = math.log(bounds.min()) - reach, math.log(bounds.max()) + reach
        return math.exp(minimize_scalar(loss, bounds=ends, method="bounded").x)

    def _log_likelihoods(self, lowers: Floats, uppers: Floats, margins: Floats | float) -> Floats:
        noise = self.noise
        with np.errstate(all="ignore"):
            starts, ends = (np.log(each, dtype=np.float64) for each in (lowers, uppers))
            low, high = (starts - margins) / self.scale, (ends - margins) / self.scale
            # Take the difference within the nearer tail, as in the other it would cancel to 0.
            outer = np.where(low > 0, noise.above(low), noise.below(high))
            inner = np.where(low > 0, noise.above(high), noise.below(low))
            between = outer + np.log(-np.expm1(np.minimum(inner - outer, -1e-300)))
            exact = noise.density(low) - starts - math.log(self.scale)
        return np.where(lowers == uppers, exact, between)
