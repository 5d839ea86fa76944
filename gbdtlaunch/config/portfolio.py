"""The default space of a search, and its portfolio: the good settings that it tries first.

They were chosen on the `CHOOSING` tables of experiments/quality/tables.py.
"""

import math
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
    is_one_hot: bool  # else a split parts the categories into two sets
    is_leafwise: bool = False  # a tree splits its best leaf next, up to `_LEAVES`


# They differ widely, as each wins on other tables and unlike models average well. A short search
# tries only the first few.
_SETTINGS = (
    _Setting(0.7, 10, 0.7, 0.3, 3, 0, False),
    _Setting(1.3, 3, 0.8, 0.5, 1, 0, True),
    _Setting(1, 10, 0.8, 0.5, 8, 0, False, is_leafwise=True),
    _Setting(1.3, 8, 1, 1, 7, 0, False),
    _Setting(0.8, 6, 0.5, 0.3, 6, 0.5, False),
    _Setting(2.3, 2, 0.85, 0.6, 3, 0.7, False),
    _Setting(0.8, 7, 0.7, 0.9, 10, 0.3, True),
    _Setting(1, 4, 0.6, 0.3, 10, 0, True),
    _Setting(1, 10, 0.6, 0.8, 10, 0.3, True, is_leafwise=True),
    _Setting(3, 1, 0.7, 0.7, 3, 0.3, True),
)
_LEAVES, _MOST_ETA = 16, 0.5
_ONE_HOT, _PARTED = "max_cat_to_onehot", "max_cat_threshold"


def default_search(shape: Shape) -> tuple[Space, list[dict[str, Any]]]:
    """The default space and its portfolio, which starts with the preset."""
    preset, ratio = choose(shape).params, shape.hessian_ratio
    scale = 1.0 if 0.1 <= ratio <= 10 else 10.0 ** round(math.log10(ratio))
    space = _ranges(shape, preset["eta"], scale) | _choices(shape, preset)
    first = own_values(space, {**shape.params, **preset})
    for name in space.keys() & preset.keys():
        space[name] = _including(space[name], first[name])
    portfolio = [first, *(_values(each, space, preset["eta"], scale) for each in _SETTINGS)]
    return space, [{k: _nearest(space[k], each[k]) for k in space} for each in portfolio]


def _ranges(shape: Shape, eta: float, scale: float) -> Space:
    """Those of `lambda` and `min_child_weight` scale with the hessians.

    A high `eta` makes a score noisy, and TPE would follow the lucky ones.
    """
    params = shape.params
    lightest, heaviest = objective_of(params).child_weights
    space = {"eta": _range(0.5 * eta, min(3 * eta, max(_MOST_ETA, eta)), log=True)}
    if params.get("max_leaves"):  # the user limits trees by their leaves, not by their depth
        space["max_leaves"] = {"low": 8, "high": 512, "log": True}
    else:
        space["max_depth"] = {"low": 1, "high": 10, "log": False}
    space["subsample"] = _range(0.5, 1)
    if "colsample_bytree" in params or params["tree_method"] == "exact":
        space["colsample_bytree"] = _range(0.5, 1)
    else:
        space["colsample_bynode"] = _range(0.2, 1)
    space["lambda"] = _range(0.1 * scale, 100 * scale, log=True)
    space["min_child_weight"] = _range(lightest * scale, heaviest * scale, log=True)
    return space


def _choices(shape: Shape, preset: dict[str, Any]) -> Space:
    """How trees grow and split categories. Any of these that the user has set stays fixed."""
    params, most = shape.params, max(shape.categories, default=0)
    others: dict[str, Any] = {}
    if params["tree_method"] != "exact" and not params.keys() & {"grow_policy", "max_leaves"}:
        others |= {"grow_policy": "lossguide", "max_leaves": _LEAVES}
    if most >= SEARCHABLE[_ONE_HOT]:
        others[_ONE_HOT] = max(most + 1, preset.get(_ONE_HOT, 0))
    if _PARTED in preset and most >= preset.get(_ONE_HOT, 0):
        others[_PARTED] = preset[_PARTED]
    return {k: {"choices": [SEARCHABLE[k], v]} for k, v in others.items() if k not in params}


def _values(setting: _Setting, space: Space, eta: float, scale: float) -> dict[str, Any]:
    lightest, heaviest = extremes(space["min_child_weight"])
    values = SEARCHABLE | {
        "eta": _short(setting.eta * eta),
        "max_depth": setting.depth,
        "subsample": setting.rows,
        "colsample_bynode": setting.columns,
        "colsample_bytree": _short(math.sqrt(setting.columns)),
        "lambda": _short(setting.l2 * scale),
        "min_child_weight": _short(lightest * (heaviest / lightest) ** setting.child_weight),
    }
    if setting.is_leafwise:
        values |= {"grow_policy": "lossguide", "max_leaves": _LEAVES}
    elif "max_depth" not in space:
        values["max_leaves"] = 2**setting.depth
    if setting.is_one_hot and _ONE_HOT in space:
        values[_ONE_HOT] = max(extremes(space[_ONE_HOT]))
    return values


def _range(low: float, high: float, log: bool = False) -> Dimension:
    return {"low": _short(low), "high": _short(high), "log": log}


def _including(dimension: Dimension, value: Any) -> Dimension:
    if "choices" in dimension:
        return {"choices": sorted({*dimension["choices"], value})}
    if dimension["log"] and value <= 0:
        return dimension
    low, high = extremes(dimension)
    return dimension | {"low": min(low, type(low)(value)), "high": max(high, type(low)(value))}


def _nearest(dimension: Dimension, value: Any) -> Any:
    if "choices" in dimension:
        return value
    low, high = extremes(dimension)
    return type(low)(min(max(value, low), high))


def _short(value: float) -> float:
    return float(f"{value:.2g}")
