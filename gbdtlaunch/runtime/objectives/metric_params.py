"""The hyperparameters that a model's scores depend on, as its file records them.

A model's description is written before training, when a search does not know its parameters yet.
So the worker stores these in an attribute of their own.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

import xgboost

_ATTRIBUTE = "gbdtlaunch_metrics"
_NAMES = (
    "aft_loss_distribution",
    "aft_loss_distribution_scale",
    "eval_metric",
    "expectile_alpha",
    "huber_slope",
    "lambdarank_num_pair_per_sample",
    "lambdarank_pair_method",
    "ndcg_exp_gain",
    "num_target",
    "quantile_alpha",
    "tweedie_variance_power",
)


def store_metric_params(model: xgboost.Booster, params: Mapping[str, Any]) -> None:
    model.set_attr(**{_ATTRIBUTE: json.dumps({n: params[n] for n in _NAMES if n in params})})


def read_metric_params(model: xgboost.Booster) -> dict[str, Any]:
    """Read the attribute. An early release wrote none, so fall back on XGBoost's saved config."""
    if stored := model.attr(_ATTRIBUTE):
        return dict(json.loads(stored))
    sections = json.loads(model.save_config())["learner"]["objective"].values()
    saved = {n: text for each in sections if isinstance(each, dict) for n, text in each.items()}
    params: dict[str, Any] = {}
    if "quantile_alpha" in saved:
        params["quantile_alpha"] = _numbers(saved["quantile_alpha"])
    for name in saved.keys() & {"huber_slope", "tweedie_variance_power"}:
        [params[name]] = _numbers(saved[name])
    return params


def _numbers(text: str) -> list[float]:
    """XGBoost prints 32-bit floats in full, so 0.1 would come back as 0.100000001."""
    return [float(f"{float(each):.7g}") for each in re.findall(r"[0-9][0-9.eE+-]*", text)]
