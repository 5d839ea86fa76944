"""Tries a job's functions on a sample of labels, in a process that is started as a worker is.

    python -P -m MODULE REQUEST.json RESULT.json

The result lists a fault for each function that has one.
"""

import inspect
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..objectives.base import IDENTITY, LOG, Objective, Params
from ..objectives.objective import objective_of
from ..objectives.outputs import class_probabilities
from ..objectives.user_loss import UserLoss, objective_for
from .metric import metric_value
from .source import Function, FunctionFailed, Functions, NotFinite

# What scikit-learn and XGBoost's estimators, which pass the label first, call that argument.
_LABEL_NAMES = ("y", "y_true", "label", "labels", "target", "actual")
_NO_WEIGHTS = np.empty(0, np.float32)


def early_margins(objective: Objective, params: Params, labels: NDArray[Any]) -> NDArray[Any]:
    """Margins near the intercept, such as the first rounds have."""
    outputs = objective.output_count(params)
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (len(labels), outputs))
    if objective.task != "regression" or objective.link not in (IDENTITY, LOG):
        margins = noise
    elif objective.link is LOG:
        margins = noise + np.log(np.where(labels.any(axis=0), np.abs(labels).mean(axis=0), 1))
    else:  # within the labels' range, outside which a loss may be undefined
        mean = labels.mean(axis=0)
        margins = mean + noise * np.minimum(mean - labels.min(axis=0), labels.max(axis=0) - mean)
    return np.asarray(margins if outputs > 1 else margins[:, 0], np.float32)


def check_loss(
    loss: UserLoss, margins: NDArray[Any], labels: NDArray[Any], divides_rows: bool
) -> None:
    name = loss.function.name
    _check_order(loss.function, "margin")
    gradient, hessian = loss.gradients(margins, labels, _NO_WEIGHTS)
    if hessian.sum(dtype=np.float64) <= 0 and gradient.any():
        cause = f"the hessians of {name} must add up to more than 0, or no tree can split"
        raise FunctionFailed(f"{cause}; where the true one is 0 or less, return a constant")
    further, _ = loss.gradients(margins + (margins.std() or 1), labels, _NO_WEIGHTS)
    if margins.shape == labels.shape and (further < gradient).all():
        raise FunctionFailed(
            f"the gradient of {name} has the wrong sign: it falls as the margin rises, on every "
            "row, where that of squared error is margin - label"
        )
    if divides_rows and (half := len(labels) // 2):
        alone = loss.gradients(margins[:half], labels[:half], _NO_WEIGHTS)
        for part, whole in zip(alone, (gradient, hessian), strict=True):
            if not np.allclose(part, whole[:half], 1e-5, 1e-6 * np.abs(whole).max()):
                raise FunctionFailed(
                    f"{name} gives a row another result among other rows, so it requires one "
                    "instance, or --distribution classes: each worker would pass it only its own"
                )


def check_metric(
    function: Function, objective: Objective, margins: NDArray[Any], labels: NDArray[Any]
) -> None:
    _check_order(function, "prediction")
    if objective.task == "multiclass":
        predictions = class_probabilities(margins, are_margins=True)
    elif objective.task == "binary" or objective.link not in (IDENTITY, LOG):
        predictions = 1 / (1 + np.exp(-margins))
    else:
        predictions = np.exp(margins) if objective.link is LOG else margins
    try:
        metric_value(function, objective, predictions, labels, np.ones(len(labels)))
    except NotFinite:  # a sample may lack the rows that define it, such as those above 0
        return


def _check_order(function: Function, first: str) -> None:
    if not inspect.isfunction(function.loaded):
        return
    if (name := next(iter(inspect.signature(function.loaded).parameters), "")) in _LABEL_NAMES:
        cause = f"the first argument of {function.name} is the {first}, and it is named {name}"
        raise FunctionFailed(cause)


def faults(request: dict[str, Any]) -> list[dict[str, str]]:
    functions, params = Functions.from_dict(request["functions"]), request["params"]
    labels, base = np.array(request["labels"]), objective_of(params)
    margins, found = early_margins(base, params, labels), []

    def attempt(option: str, check: Callable[..., None], *arguments: Any) -> None:
        try:
            check(*arguments)
        except FunctionFailed as failure:
            found.append({"option": option, "cause": str(failure), "frames": failure.frames})

    if isinstance(loss := objective_for(params, functions), UserLoss):
        attempt("objective_function", check_loss, loss, margins, labels, request["divides_rows"])
    if functions.metric:
        attempt("metric_function", check_metric, functions.metric, base, margins, labels)
    return found


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(faults(json.loads(Path(sys.argv[1]).read_bytes()))))
