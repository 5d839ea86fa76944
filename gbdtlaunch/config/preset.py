"""The numbers of `--preset auto`: hyperparameters and rounds from the shape of a table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

# All that the preset may choose. Giving any of them, or --rounds, leaves the defaults XGBoost's.
CHOSEN = (
    *("eta", "max_depth", "subsample", "colsample_bynode", "max_cat_to_onehot"),
    *("num_round", "early_stopping_rounds"),
)

_FEW_ROWS, _MANY_ROWS = 200, 1_000_000
_FEW_GROUPS, _FEW_RARE_ROWS = 50, 25
_MOST_SHARE, _ENOUGH_ROWS, _ENOUGH_RARE_ROWS = 0.2, 50_000, 1_000


@dataclass(frozen=True)
class Shape:
    rows: int  # for training and validation together
    features: int
    categories: tuple[int, ...]  # the number of categories of each categorical feature
    classes: int  # 0 for regression and ranking
    hessian_ratio: float  # the hessians, over those of weights and labels near 1
    params: Mapping[str, Any]  # the objective, and the user's own hyperparameters, which win
    rounds: int | None  # the user's own limit, which wins
    stops_early: bool  # else every round is kept


@dataclass(frozen=True)
class Choice:
    params: dict[str, Any]  # only names of CHOSEN
    rounds: int  # with early stopping, the limit
    patience: int
    refits: bool  # whether to train again with the rows that the preset set aside


def choose(shape: Shape) -> Choice:
    is_large = shape.rows >= _MANY_ROWS
    if shape.params.get("booster") == "dart":  # dropping trees already shrinks them
        eta, rounds = 0.3, 100
    elif is_large:
        eta, rounds = 0.2, 300
    else:
        eta, rounds = 0.05, 2000 if shape.stops_early else 300
    if shape.rounds:  # small steps would not arrive within a low limit
        eta = max(eta, min(0.3, round(15 / shape.rounds, 3)))
    params: dict[str, Any] = {"eta": eta, "max_depth": 6}
    if shape.rows >= _FEW_ROWS:
        params |= {"subsample": 0.8, "colsample_bynode": 0.5}
    if shape.categories:
        params["max_cat_to_onehot"] = max(shape.categories) + 1
    return Choice(params, rounds, patience=20 if is_large else 50, refits=not is_large)


def share_to_set_aside(rows: int, rare_rows: int | None = None, groups: int | None = None) -> float:
    """The share of a table to stop early on, or 0 if it is too small to tell when to stop.

    `rare_rows` are those outside the commonest class, and `groups` a ranking's queries. Sharding
    asks before the features are known.
    """
    rare_rows = rows if rare_rows is None else rare_rows
    if rows < _FEW_ROWS or rare_rows < _FEW_RARE_ROWS or (groups or _FEW_GROUPS) < _FEW_GROUPS:
        return 0
    wanted = max(_ENOUGH_ROWS / rows, _ENOUGH_RARE_ROWS / rare_rows)
    return min(_MOST_SHARE, float(f"{wanted:.2g}"))
