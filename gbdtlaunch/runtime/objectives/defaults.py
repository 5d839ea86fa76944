"""The values of the hyperparameters that a job leaves out.

They are XGBoost 3.2's defaults. A worker sets them all, as a later XGBoost may change its own: the
same model at any count, the memory estimate and a search's first trial all rest on them.
"""

from typing import Any

from .base import Params
from .objective import objective_of

TREE_DEFAULTS: dict[str, Any] = {
    "alpha": 0.0,
    "colsample_bylevel": 1.0,
    "colsample_bynode": 1.0,
    "colsample_bytree": 1.0,
    "eta": 0.3,
    "gamma": 0.0,
    "grow_policy": "depthwise",
    "lambda": 1.0,
    "max_bin": 256,
    "max_cat_threshold": 64,
    "max_cat_to_onehot": 4,
    "max_delta_step": 0.0,
    "max_depth": 6,
    "max_leaves": 0,
    "min_child_weight": 1.0,
    "num_parallel_tree": 1,
    "sampling_method": "uniform",
    "seed": 0,
    "subsample": 1.0,
}
# The members of an average may differ in these. They share their bins, intercept and shape.
MEMBER_PARAMS = frozenset(TREE_DEFAULTS) - {"max_bin", "num_parallel_tree"}
# These need booster=dart. XGBoost before 3.3 ignores them without it, and later ones do not.
DART_DEFAULTS: dict[str, Any] = {
    "normalize_type": "tree",
    "one_drop": False,
    "rate_drop": 0.0,
    "sample_type": "uniform",
    "skip_drop": 0.0,
}


def with_defaults(params: Params) -> dict[str, Any]:
    objective = objective_of(params)
    defaults = TREE_DEFAULTS | {"max_delta_step": objective.default_max_delta_step}
    defaults |= {name: value for name, value in objective.parameters.items() if value is not None}
    if params.get("booster") == "dart":
        defaults |= DART_DEFAULTS
    return defaults | dict(params)
