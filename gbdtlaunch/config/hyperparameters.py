"""XGBoost's hyperparameters for tree models: their names, and the values that each takes."""

import ast
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import yaml

from ..common.errors import Problem, did_you_mean, refuse
from ..runtime.objectives.objective import OBJECTIVES

# Checks a hyperparameter given as a Python value or as command-line text. For a bad value it raises
# ValueError with a description of the allowed ones.
Reader = Callable[[Any], Any]

_INT32 = 2**31 - 1
_FLOAT32_TINY, _FLOAT32_MAX = 1.2e-38, 3.4e38


def _number(interval: str) -> Reader:
    low, high = map(float, interval[1:-1].split(","))

    def read(value: Any) -> float:
        with suppress(TypeError, ValueError, OverflowError):
            number = math.nan if isinstance(value, bool) else float(value)
            above = number >= low if interval[0] == "[" else number > low
            below = number <= high if interval[-1] == "]" else number < high
            if above and below and (number == 0 or _FLOAT32_TINY <= abs(number) <= _FLOAT32_MAX):
                return number
        raise ValueError(f"a number in {interval} that fits a 32-bit float")

    return read


def _integer(low: int, high: int = _INT32) -> Reader:
    def read(value: Any) -> int:
        with suppress(ValueError):
            if (number := _number(f"[{low}, {high}]")(value)).is_integer():
                return int(number)
        raise ValueError(f"a whole number from {low}" + (f" to {high}" if high < _INT32 else " up"))

    return read


def _one_of(*choices: str) -> Reader:
    def read(value: Any) -> str:
        if value not in choices:
            hint = did_you_mean(str(value), choices, "")
            raise ValueError(f"one of {', '.join(choices)}", *filter(None, [hint]))
        return str(value)

    return read


def _boolean(value: Any) -> bool:
    if str(value).lower() not in ("true", "false", "1", "0"):
        raise ValueError("true or false")
    return str(value).lower() in ("true", "1")


def _literal(value: Any) -> Any:
    """Parse text as a Python literal if it is one."""
    if isinstance(value, str):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(value)
    return value


def _list_of(item: Reader) -> Reader:
    def read(value: Any) -> list[Any]:
        value = _literal(value)
        if isinstance(value, str):
            value = [word.strip(" '\"") for word in value.strip("[]()").split(",")]
        value = value.tolist() if hasattr(value, "tolist") else value
        items = value if isinstance(value, list | tuple) else [value]
        try:
            return [item(each) for each in items or [None]]
        except ValueError as error:
            raise ValueError(f"a list, each {error.args[0]}", *error.args[1:]) from None

    return read


def _monotone(value: Any) -> list[int] | dict[str, int]:
    """Read a direction for every feature in order, or for some columns by name."""
    direction, value = _integer(-1, 1), _literal(value)
    with suppress(ValueError):
        if isinstance(value, str) and ":" in value:
            entries = (entry.rpartition(":") for entry in value.strip("{}").split(","))
            pairs = [(name.strip(" '\""), sign) for name, _, sign in entries]
        elif isinstance(value, Mapping) or _is_series_by_name(value):
            pairs = [(str(name), sign) for name, sign in value.items()]
        else:
            return list(_list_of(direction)(value))
        if len(named := {name: direction(sign) for name, sign in pairs}) == len(pairs):
            return named
    remedy = "Name each column once, as in age:-1,price:1, or list all features, as in (0,-1,1)."
    raise ValueError("directions, each -1, 0 or 1", remedy)


def _is_series_by_name(value: Any) -> bool:
    return hasattr(value, "items") and all(isinstance(key, str) for key, _ in value.items())


def _feature(value: Any) -> str | int:
    return value if isinstance(value, str) else int(_integer(0)(value))


def _interactions(value: Any) -> list[list[str | int]]:
    """Read groups of feature names or positions. A lone position is a group of one."""
    value = _literal(value)
    with suppress(ValueError, yaml.YAMLError, RecursionError):
        if isinstance(value, str):  # names without quotes; this loader leaves them all as text
            value = yaml.load(value, yaml.BaseLoader)
        if not isinstance(value, str):
            return list(_list_of(_feature_group)(value))
    remedy = "Write them as in [[age,price],[size]], with quotes round a name such as 'a[0]'."
    raise ValueError("a list of groups, each a list of names or positions", remedy)


def _feature_group(value: Any) -> Any:
    # Names outside a list are refused: [a, b] could mean one group or two.
    return _list_of(_integer(0) if isinstance(value, str) else _feature)(value)


def _device(value: Any) -> str:
    if not re.fullmatch(r"cpu|(cuda|gpu)(:\d+)?", str(value)):
        raise ValueError("cpu or cuda")
    return str(value).replace("gpu", "cuda")


def _objective(value: Any) -> Any:
    return "reg:squarederror" if value == "reg:linear" else _one_of(*OBJECTIVES)(value)


UPDATERS = {
    "grow_colmaker": "exact",
    "grow_histmaker": "approx",
    "grow_quantile_histmaker": "hist",
    "grow_gpu_hist": "gpu_hist",
}

_FRACTION, _PROBABILITY, _NOT_NEGATIVE = _number("(0, 1]"), _number("[0, 1]"), _number("[0, inf)")

READERS: dict[str, Reader] = {
    "aft_loss_distribution": _one_of("normal", "logistic", "extreme"),
    "aft_loss_distribution_scale": _number("(0, inf)"),
    "alpha": _NOT_NEGATIVE,
    "base_score": _number("(-inf, inf)"),
    "booster": _one_of("gbtree", "dart"),
    "colsample_bylevel": _FRACTION,
    "colsample_bynode": _FRACTION,
    "colsample_bytree": _FRACTION,
    "device": _device,
    "early_stopping_rounds": _integer(1),
    "eta": _PROBABILITY,
    "eval_metric": _list_of(str),
    "expectile_alpha": _list_of(_number("(0, 1)")),
    "gamma": _NOT_NEGATIVE,
    "grow_policy": _one_of("depthwise", "lossguide"),
    "huber_slope": _number("(0, inf)"),
    "interaction_constraints": _interactions,
    "lambda": _NOT_NEGATIVE,
    "lambdarank_normalization": _boolean,
    "lambdarank_num_pair_per_sample": _integer(1),
    "lambdarank_pair_method": _one_of("topk", "mean"),
    "lambdarank_score_normalization": _boolean,
    "max_bin": _integer(2, 65_536),
    "max_cached_hist_node": _integer(1),
    "max_cat_threshold": _integer(1),
    "max_cat_to_onehot": _integer(1),
    "max_delta_step": _NOT_NEGATIVE,
    "max_depth": _integer(0),
    "max_leaves": _integer(0),
    "min_child_weight": _NOT_NEGATIVE,
    "monotone_constraints": _monotone,
    "multi_strategy": _one_of("one_output_per_tree", "multi_output_tree"),
    "ndcg_exp_gain": _boolean,
    "normalize_type": _one_of("tree", "forest"),
    "nthread": _integer(-1, 4096),
    "num_class": _integer(2),
    "num_target": _integer(1),
    "num_parallel_tree": _integer(1),
    "num_round": _integer(1),
    "objective": _objective,
    "one_drop": _boolean,
    "quantile_alpha": _list_of(_number("(0, 1)")),
    "rate_drop": _PROBABILITY,
    "sample_type": _one_of("uniform", "weighted"),
    "sampling_method": _one_of("uniform", "gradient_based"),
    "scale_pos_weight": _number("(0, inf)"),
    "seed": _integer(0, 2**32 - 1),
    "seed_per_iteration": _boolean,
    "skip_drop": _PROBABILITY,
    "subsample": _FRACTION,
    "tree_method": _one_of("hist", "approx", "exact", "auto", "gpu_hist"),
    "tweedie_variance_power": _number("[1, 2)"),
    "updater": _list_of(_one_of(*UPDATERS, "prune")),
    "validate_parameters": _boolean,
    "verbosity": _integer(0, 3),
}

ALIASES = {
    "learning_rate": "eta",
    "min_split_loss": "gamma",
    "n_estimators": "num_round",
    "n_jobs": "nthread",
    "num_boost_round": "num_round",
    "random_state": "seed",
    "reg_alpha": "alpha",
    "reg_lambda": "lambda",
}


def read_params(given: Mapping[str, Any]) -> dict[str, Any]:
    """Check hyperparameters and give each its canonical name. All problems are raised together."""
    params: dict[str, Any] = {}
    spelled: dict[str, str] = {}
    problems = []
    for key, value in given.items():
        name, place = ALIASES.get(key, key), f"-p {key}={value}"
        if name not in READERS:
            listing = f"The known ones are: {', '.join(READERS)}."
            remedy = did_you_mean(key, [*READERS, *ALIASES], listing)
            problems.append(Problem(f"{key!r} is not a hyperparameter", place, remedy))
        elif spelled.setdefault(name, key) != key:
            cause = f"{spelled[name]} and {key} are the same hyperparameter"
            problems.append(Problem(cause, place, "Give only one of them."))
        elif value is not None:
            try:
                params[name] = READERS[name](value)
            except ValueError as error:
                expected, remedy, *_ = *error.args, "Change the value."
                problems.append(Problem(f"{key} must be {expected}", place, remedy))
    refuse(problems)
    return params
