"""The scores that are a mean over rows: each row's loss, by the name of the score.

A metric that training can report has XGBoost's formula, so that `predict` gives the run's value.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Doubles: TypeAlias = NDArray[np.float64]

ROOT_MEANS = ("rmse", "rmsle")  # these scores are the square root of the mean loss

_LEAST_PROBABILITY = 1e-16  # as in XGBoost, so that one confident mistake has a finite loss
_GAMMA_SHIFT = 1e-6  # XGBoost adds it to labels and predictions


def row_losses(name: str, labels: Doubles, predicted: Doubles, params: Mapping[str, Any]) -> Any:
    """Return each row's loss, or NaN where undefined. `name` is in `LOSSES`, and may end in @N."""
    bare, _, argument = name.partition("@")
    if bare == "mphe":
        argument = params.get("huber_slope", 1.0)
    elif bare == "tweedie_deviance":
        argument = params.get("tweedie_variance_power", 1.5)
    with np.errstate(all="ignore"):
        return LOSSES[bare](labels, predicted, *([float(argument)] if argument else []))


def negative_log(probabilities: NDArray[Any]) -> Any:
    return -np.log(np.maximum(probabilities.astype(np.float64), _LEAST_PROBABILITY))


def _logloss(labels: Doubles, predicted: Doubles) -> Any:
    return labels * negative_log(predicted) + (1 - labels) * negative_log(1 - predicted)


def _error(labels: Doubles, predicted: Doubles, threshold: float = 0.5) -> Any:
    return np.where(predicted > np.float32(threshold), 1 - labels, labels)


def _pseudo_huber(labels: Doubles, predicted: Doubles, slope: float) -> Any:
    return slope**2 * (np.hypot(1, (labels - predicted) / slope) - 1)


def _poisson_nloglik(labels: Doubles, predicted: Doubles) -> Any:
    from scipy.special import gammaln  # slow to import

    return gammaln(labels + 1) + predicted + labels * negative_log(predicted)


def _gamma_nloglik(labels: Doubles, predicted: Doubles) -> Any:
    means = np.maximum(predicted, _GAMMA_SHIFT)
    return labels / means + np.log(means)


def _tweedie_nloglik(labels: Doubles, predicted: Doubles, power: float) -> Any:
    return predicted ** (2 - power) / (2 - power) - labels * predicted ** (1 - power) / (1 - power)


def _poisson_deviance(labels: Doubles, predicted: Doubles) -> Any:
    log_ratios = np.log(np.where(labels == 0, 1, labels / predicted))
    return 2 * (labels * log_ratios - labels + predicted)


def _gamma_deviance(labels: Doubles, predicted: Doubles) -> Any:
    return 2 * (np.log(predicted / labels) + labels / predicted - 1)


def _tweedie_deviance(labels: Doubles, predicted: Doubles, power: float) -> Any:
    if power == 1:
        return _poisson_deviance(labels, predicted)
    perfect = -(labels ** (2 - power)) / ((1 - power) * (2 - power))
    return 2 * (_tweedie_nloglik(labels, predicted, power) - perfect)


LOSSES: dict[str, Callable[..., Any]] = {
    "rmse": lambda labels, predicted: np.square(labels - predicted),
    "rmsle": lambda labels, predicted: np.square(np.log1p(labels) - np.log1p(predicted)),
    "mae": lambda labels, predicted: np.abs(labels - predicted),
    "mape": lambda labels, predicted: np.abs((labels - predicted) / labels),
    "mphe": _pseudo_huber,
    "logloss": _logloss,
    "error": _error,
    "poisson-nloglik": _poisson_nloglik,
    "gamma-nloglik": _gamma_nloglik,
    "tweedie-nloglik": _tweedie_nloglik,
    "gamma-deviance": lambda labels, predicted: _gamma_deviance(
        labels + _GAMMA_SHIFT, predicted + _GAMMA_SHIFT
    ),
    "poisson_deviance": _poisson_deviance,
    "gamma_deviance": _gamma_deviance,
    "tweedie_deviance": _tweedie_deviance,
}
