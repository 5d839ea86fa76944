"""The default space of a search, and its portfolio: the good settings that it tries first."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..runtime.objectives.objective import objective_of
from .preset import Shape, choose
from .space import SEARCHABLE, Dimension, Space, extremes, own_values


class _Setting(NamedTuple):
    eta: float  # as a multiple of the preset's
    depth: int
    rows: float
    columns: float
    l2: float
    child_weight: float  # its place in the range, from 0 to 1
    is_one_hot: bool  # else a split divides the categories into two sets


# They differ widely, as each wins on other tables and unlike models average well. The order is
# that of their use to a short search.
_SETTINGS = (
    _Setting(0.8, 10, 0.7, 0.3, 3, 0, False),
    _Setting(1.6, 3, 0.8, 0.5, 1, 0, True),
    _Setting(1, 6, 0.5, 0.3, 6, 0.5, False),
    _Setting(1.6, 8, 1, 1, 7, 0, False),
    _Setting(1.2, 4, 0.6, 0.3, 10, 0, True),
    _Setting(2.8, 2, 0.85, 0.6, 3, 0.7, False),
    _Setting(1, 7, 0.7, 0.9, 10, 0.3, True),
    _Setting(4, 1, 0.7, 0.7, 3, 0.3, True),
)
_MOST_ETA = 0.5
_ONE_HOT = "max_cat_to_onehot"


def _preset_params(shape: Shape) -> dict[str, Any]:
    """What `--preset auto` would choose for this table, less what its tree method lacks."""
    params = choose(shape).params
    if shape.params.get("tree_method") == "exact":
        return {name: params[name] for name in ("eta", "max_depth", "subsample") if name in params}
    return params


def default_search(shape: Shape) -> tuple[Space, list[dict[str, Any]]]:
    """The default space and its portfolio, which starts with the preset."""
    preset, ratio = _preset_params(shape), shape.hessian_ratio
    scale = 1.0 if 0.1 <= ratio <= 10 else 10.0 ** round(math.log10(ratio))
    space = _ranges(shape, preset["eta"], scale)
    # What the user has set stays fixed, unless it is one of the ranges above.
    others = {name: value for name, value in preset.items() if name != "max_depth"}
    if shape.categories and max(shape.categories) >= SEARCHABLE[_ONE_HOT]:
        others[_ONE_HOT] = max(shape.categories) + 1
    elif _ONE_HOT in others:  # XGBoost's default is one-hot for so few
        del others[_ONE_HOT]
    for name, value in others.items():
        is_open = name not in space and name not in shape.params and name in SEARCHABLE
        if is_open and not name.startswith("colsample") and value != SEARCHABLE[name]:
            space[name] = {"choices": [SEARCHABLE[name], value]}

    first = own_values(space, {**shape.params, **preset})
    for name in space.keys() & preset.keys():
        space[name] = _including(space[name], first[name])
    portfolio = [first, *(first | _values(each, space, preset["eta"], scale) for each in _SETTINGS)]
    return space, [{k: _nearest(space[k], each[k]) for k in space} for each in portfolio]


def _ranges(shape: Shape, eta: float, scale: float) -> Space:
    """Those of `lambda` and `min_child_weight` scale with the hessians."""
    params = shape.params
    lightest, heaviest = objective_of(params).child_weights
    space = {"eta": _range(0.6 * eta, min(4 * eta, max(_MOST_ETA, eta)), log=True)}
    if params.get("max_leaves"):  # the user limits trees by their leaves, not by their depth
        space["max_leaves"] = {"low": 8, "high": 512, "log": True}
    else:
        space["max_depth"] = {"low": 1, "high": 10, "log": False}
    space["subsample"] = _range(0.5, 1)
    if _samples_columns_by_tree(params):
        space["colsample_bytree"] = _range(0.5, 1)
    else:
        space["colsample_bynode"] = _range(0.2, 1)
    space["lambda"] = _range(0.1 * scale, 100 * scale, log=True)
    space["min_child_weight"] = _range(lightest * scale, heaviest * scale, log=True)
    return space


def _samples_columns_by_tree(params: Mapping[str, Any]) -> bool:
    """`exact` cannot sample for each node, and a user's own sampling is not compounded."""
    is_given = any(name.startswith("colsample") for name in params)
    return is_given or params.get("tree_method") == "exact"


def _values(setting: _Setting, space: Space, eta: float, scale: float) -> dict[str, Any]:
    lightest, heaviest = extremes(space["min_child_weight"])
    values = {
        "eta": _short(setting.eta * eta),
        "max_depth": setting.depth,
        "max_leaves": 2**setting.depth,
        "subsample": setting.rows,
        "colsample_bynode": setting.columns,
        "colsample_bytree": _short(math.sqrt(setting.columns)),
        "lambda": _short(setting.l2 * scale),
        "min_child_weight": _short(lightest * (heaviest / lightest) ** setting.child_weight),
    }
    if _ONE_HOT in space:
        values[_ONE_HOT] = (max if setting.is_one_hot else min)(extremes(space[_ONE_HOT]))
    return values


def _range(low: float, high: float, log: bool = False) -> Dimension:
    return {"low": _short(low), "high": _short(high), "log": log}


def _including(dimension: Dimension, value: Any) -> Dimension:
    if "choices" in dimension:
        return {"choices": list(dict.fromkeys([*dimension["choices"], value]))}
    if dimension["log"] and value <= 0:
        return dimension
    low, high = extremes(dimension)
    return dimension | {"low": min(low, type(low)(value)), "high": max(high, type(low)(value))}


def _nearest(dimension: Dimension, value: Any) -> Any:
    if "choices" in dimension:
        return value if value in dimension["choices"] else dimension["choices"][0]
    low, high = extremes(dimension)
    return type(low)(min(max(value, low), high))


def _short(value: float) -> float:
    return float(f"{value:.2g}")
