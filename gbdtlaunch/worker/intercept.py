"""The model's starting prediction. XGBoost's own estimate varies with the worker count."""

from typing import Any

import numpy as np
import xgboost

from .summary import Merged

_EPSILON = 1e-6


def base_score(summary: Merged, params: dict[str, Any]) -> float | str:
    objective, labels = params["objective"], summary.labels
    shares = summary.label_means
    if objective.startswith("rank:"):
        return 0.0
    if objective.startswith("multi:"):
        margins = np.log(shares + _EPSILON)
        return _one_per_output(margins - margins.mean(), otherwise=0.5)
    if objective == "reg:quantileerror":
        quantiles = np.quantile(labels, np.atleast_1d(params["quantile_alpha"]))
        return _one_per_output(quantiles, otherwise=float(quantiles.mean()))
    if objective in ("reg:absoluteerror", "reg:pseudohubererror", "reg:squaredlogerror"):
        return float(np.median(labels))
    if objective == "survival:cox":  # only ratios of hazards have a meaning
        return 1.0

    mean = float(shares[0])
    probability = min(max(mean, _EPSILON), 1 - _EPSILON)
    if objective in ("binary:logistic", "reg:logistic"):
        return probability
    if objective == "binary:logitraw":
        return float(np.log(probability / (1 - probability)))
    if objective == "binary:hinge":
        return 2 * mean - 1
    if objective in ("count:poisson", "reg:tweedie"):
        return mean or _EPSILON
    return mean


def _one_per_output(scores: Any, otherwise: float) -> float | str:
    """XGBoost takes several scores, as text, from version 3.1."""
    major, minor = map(int, xgboost.__version__.split(".")[:2])
    return str(scores.tolist()) if (major, minor) >= (3, 1) else otherwise
