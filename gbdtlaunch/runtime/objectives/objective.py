"""The table of XGBoost's objectives.

Other modules ask an `Objective` what they need to know, and never test its name. Workers and
exported models ship this module, and `--help` loads it, so it needs only the standard library.
"""

from typing import Any

from .base import ERRORS, LOG, LOGIT, VALUE_SCORES, Objective, Params, Task
from .labels import ABOVE_MINUS_ONE, NOT_NEGATIVE, POSITIVE, UNIT, ZERO_OR_ONE
from .losses import (
    AbsoluteError,
    AcceleratedFailureTime,
    BinaryLogistic,
    Cox,
    ExpectileError,
    Gamma,
    Hinge,
    LambdaRank,
    Logistic,
    Poisson,
    PseudoHuberError,
    QuantileError,
    Softmax,
    SquaredError,
    SquaredLogError,
    Tweedie,
)

CENSORED_OBJECTIVE = "survival:aft"  # the one that --label-upper implies

_LIKELIHOODS = ("poisson-nloglik", "gamma-nloglik", "gamma-deviance", "tweedie-nloglik")
_AREAS = ("auc", "aucpr")
_POSITIVE = ERRORS + _LIKELIHOODS
_OF_BOUNDS = ("aft-nloglik", "interval-regression-accuracy")
_CLASS_WEIGHT = {"scale_pos_weight": 1.0}
_BINARY_SCORES = ("accuracy", "logloss", "auc", "average_precision", "precision", "recall", "f1")
_CLASS_SCORES = tuple(name for name in _BINARY_SCORES if name != "logloss")  # need no probability
_MULTICLASS: dict[str, Any] = {
    "metrics": ("mlogloss", "merror", *_AREAS),
    "scores": ("accuracy", "logloss", "balanced_accuracy", "f1_macro"),
    "parameters": {"multi_strategy": "one_output_per_tree"},
}
_RANKING: dict[str, Any] = {
    "metrics": ("ndcg", "map", "pre"),
    "scores": ("ndcg",),
    "parameters": {
        "lambdarank_normalization": True,
        "lambdarank_num_pair_per_sample": None,
        "lambdarank_pair_method": "topk",
        "lambdarank_score_normalization": True,
        "ndcg_exp_gain": True,
    },
}

_ALL = (
    BinaryLogistic(
        "binary:logistic",
        "logloss",
        ("logloss", "error", *_AREAS, "rmse", "mae"),
        _BINARY_SCORES,
        link=LOGIT,
        parameters=_CLASS_WEIGHT,
        several_targets_since=(3, 0),
    ),
    # The next two give XGBoost no probabilities, which its logloss needs.
    BinaryLogistic(
        "binary:logitraw",
        "error@0",
        ("error", *_AREAS),
        _BINARY_SCORES,
        parameters=_CLASS_WEIGHT,
        applies_inverse_link=False,
    ),
    Hinge("binary:hinge", "error", ("error", *_AREAS), _CLASS_SCORES),
    Softmax("multi:softprob", "mlogloss", **_MULTICLASS),
    Softmax("multi:softmax", "mlogloss", applies_inverse_link=False, **_MULTICLASS),
    SquaredError("reg:squarederror", "rmse", several_targets_since=(3, 0)),
    AbsoluteError("reg:absoluteerror", "mae", several_targets_since=(3, 0)),
    PseudoHuberError(
        "reg:pseudohubererror",
        "mphe",
        parameters={"huber_slope": 1.0},
        several_targets_since=(3, 2),
    ),
    QuantileError(
        "reg:quantileerror",
        "quantile",
        scores=(*VALUE_SCORES, "pinball", "coverage"),
        parameters={"quantile_alpha": None},
    ),
    ExpectileError(
        "reg:expectileerror",
        "expectile",
        (*ERRORS, "expectile"),
        (*VALUE_SCORES, "expectile"),
        parameters={"expectile_alpha": None},
    ),
    SquaredLogError(
        "reg:squaredlogerror", "rmsle", labels=ABOVE_MINUS_ONE, several_targets_since=(3, 2)
    ),
    Logistic(
        "reg:logistic",
        "rmse",
        (*ERRORS, "logloss"),
        labels=UNIT,
        link=LOGIT,
        parameters=_CLASS_WEIGHT,
        several_targets_since=(3, 0),
    ),
    Gamma(
        "reg:gamma",
        "gamma-deviance",
        _POSITIVE,
        (*VALUE_SCORES, "gamma_deviance"),
        labels=POSITIVE,
        link=LOG,
        several_targets_since=(3, 0),
    ),
    Tweedie(
        "reg:tweedie",
        "tweedie-nloglik",
        _POSITIVE,
        (*VALUE_SCORES, "tweedie_deviance"),
        labels=NOT_NEGATIVE,
        link=LOG,
        parameters={"tweedie_variance_power": 1.5},
        several_targets_since=(3, 2),
    ),
    Poisson(
        "count:poisson",
        "poisson-nloglik",
        _POSITIVE,
        (*VALUE_SCORES, "poisson_deviance"),
        labels=NOT_NEGATIVE,
        link=LOG,
        several_targets_since=(3, 2),
    ),
    LambdaRank("rank:ndcg", "ndcg", labels=NOT_NEGATIVE, **_RANKING),
    LambdaRank("rank:pairwise", "ndcg", labels=NOT_NEGATIVE, **_RANKING),
    LambdaRank("rank:map", "map", labels=ZERO_OR_ONE, **_RANKING),
    Cox("survival:cox", "cox-nloglik", ("cox-nloglik",), ("concordance",), link=LOG),
    AcceleratedFailureTime(
        CENSORED_OBJECTIVE,
        "aft-nloglik",
        _OF_BOUNDS,
        ("concordance", *_OF_BOUNDS),
        labels=NOT_NEGATIVE,
        link=LOG,
        parameters={"aft_loss_distribution": "normal", "aft_loss_distribution_scale": 1.0},
    ),
)
OBJECTIVES: dict[str, Objective] = {objective.name: objective for objective in _ALL}

DEFAULT_OBJECTIVES: dict[Task, str] = {
    "binary": "binary:logistic",
    "multiclass": "multi:softprob",
    "regression": "reg:squarederror",
    "ranking": "rank:ndcg",
}


def objective_of(params: Params) -> Objective:
    return OBJECTIVES[params["objective"]]
