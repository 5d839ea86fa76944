"""Hyperparameters that mean something only with certain objectives, metrics or boosters.

XGBoost takes them all with any objective. It ignores most, and misapplies some: with squared error,
`scale_pos_weight` multiplies the weight of the rows whose label happens to be 1.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from ..common.errors import Problem, Refused
from ..runtime.objectives.base import target_count
from ..runtime.objectives.defaults import DART_DEFAULTS
from ..runtime.objectives.objective import (
    CENSORED_OBJECTIVE,
    DEFAULT_OBJECTIVES,
    OBJECTIVES,
    objective_of,
)
from .hyperparameters import read_params

OBJECTIVE_DEFAULTS: dict[str, Any] = {
    name: default for each in OBJECTIVES.values() for name, default in each.parameters.items()
}
_DEFAULTS = OBJECTIVE_DEFAULTS | DART_DEFAULTS
# The metrics that read an objective's parameter, with whichever objective they are reported.
_METRIC_OF = {
    "huber_slope": "mphe",
    "quantile_alpha": "quantile",
    "tweedie_variance_power": "tweedie-nloglik",
}
_DECIDING = ("objective", "booster", "eval_metric", "num_target")
_INSTEAD = {"scale_pos_weight": "Leave it out. To weigh rows or classes, use --weight."}


def why_unused(name: str, params: Mapping[str, Any]) -> tuple[str, str] | None:
    """The cause and remedy if this parameter has no effect, given the other `params`."""
    if name in DART_DEFAULTS and params.get("booster") != "dart":
        return f"{name} is only for booster=dart", "Set -p booster=dart, or leave it out."
    if name not in OBJECTIVE_DEFAULTS or "objective" not in params:
        return None
    if name in objective_of(params).parameters:
        return None
    if name == "multi_strategy":
        if target_count(params) > 1:
            return None
        cause = f"{name} is only for several labels, or for an objective of many classes"
        return cause, "Leave it out."
    takers = ", ".join(each.name for each in OBJECTIVES.values() if name in each.parameters)
    cause = f"{name} means nothing for {params['objective']}, and is only for objective={takers}"
    return cause, _INSTEAD.get(name, "Leave it out, or set such an objective with -p.")


def before_data(params: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters to check while the table is unread, and so may have several labels."""
    return {"num_target": 2, **params}


def unused_problems(params: Mapping[str, Any]) -> Iterator[Problem]:
    """Yield a problem for each parameter that has no effect, unless it is at its default."""
    metrics = {metric.partition("@")[0] for metric in params.get("eval_metric", [])}
    for name, value in params.items():
        why = why_unused(name, params)
        if why and value != _DEFAULTS[name] and _METRIC_OF.get(name) not in metrics:
            yield Problem(why[0], f"-p {name}={value}", why[1])


def without_unused(given: Mapping[str, Any], objective: str | None = None) -> dict[str, Any]:
    """Drop the hyperparameters that have no effect. `objective` applies if `given` has none."""

    context = {"objective": objective} | {name: given[name] for name in _DECIDING if name in given}

    def is_unused(name: str) -> bool:
        with suppress(Refused):  # planning reports a bad value, along with any others
            return any(unused_problems(read_params(context | {name: given[name]})))
        return False

    return {name: value for name, value in given.items() if not is_unused(name)}


def drop_unused_settings(layer: dict[str, Any]) -> None:
    """Drop parameters that have no effect from a saved config, so that it can still be run.

    A searched parameter is fixed at its default, since the trials so far have a value for it.
    """
    params, space = layer.get("model", {}).get("params"), layer.get("tune", {}).get("space")
    if "provenance" not in layer or not isinstance(params, dict):
        return
    varied = {str(key).rpartition(".")[2] for key in layer.get("sweep", {}).get("vary") or ()}
    if varied & {*_DECIDING, "task"}:  # each variant decides for itself
        return
    # A study whose keys vary saves the parameters as they were given, without the objective.
    recipe = layer["provenance"].get("recipe")
    task = recipe.get("task") if isinstance(recipe, dict) else None
    default = next((name for key, name in DEFAULT_OBJECTIVES.items() if key == task), None)
    if isinstance(recipe, dict) and recipe.get("label_upper") is not None:
        default = CENSORED_OBJECTIVE
    layer["model"]["params"] = without_unused(params, default)
    if isinstance(space, dict) and str(params.get("objective")) in OBJECTIVES:
        space |= {name: str(_DEFAULTS[name]) for name in space if why_unused(name, params)}
