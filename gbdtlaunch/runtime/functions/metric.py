"""A user's metric: `f(prediction, label, weight) -> float`."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..objectives.base import Objective
from .source import Function, FunctionFailed, NotFinite


def metric_value(
    function: Function,
    objective: Objective,
    predictions: NDArray[Any],
    labels: NDArray[Any],
    weights: NDArray[Any],
) -> float:
    """The function gets copies in 64 bits, in which its sums over many rows stay accurate."""
    labels = labels.astype(np.int64 if objective.task == "multiclass" else np.float64)
    value = function(predictions.astype(np.float64), labels, weights.astype(np.float64))
    if not (np.isscalar(value) and np.asarray(value).dtype.kind in "fiub"):
        kind = type(value).__name__
        raise FunctionFailed(f"{function.name} must return one number, and returned a {kind}")
    if not math.isfinite(number := float(np.asarray(value))):
        raise NotFinite(f"{function.name} returned {number}, by which rounds cannot be compared")
    return number
