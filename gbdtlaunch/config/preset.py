"""The numbers of `--preset auto`: hyperparameters and rounds from the shape of a table.

Try a change on the `CHOOSING` tables of experiments/quality/tables.py, and never on the tables
whose figures the manual reports.
"""

from bisect import bisect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

# All that the preset may choose. Giving any of them, or --rounds, leaves the defaults XGBoost's.
CHOSEN = (
    *("eta", "max_depth", "subsample", "colsample_bynode", "lambda", "min_child_weight"),
    *("max_cat_to_onehot", "max_cat_threshold", "num_round", "early_stopping_rounds"),
)

# Trees have depth 4, and one more level from each of these row counts on.
_DEEPER_FROM_ROWS = (1_500, 10_000, 30_000, 200_000)
# The learning rate and the limit of rounds, by the cells that one round reads. Costlier rounds take
# longer steps, which bounds the time at a few times that of XGBoost's defaults.
_LONGER_STEPS_FROM_CELLS = (300_000, 3_000_000, 20_000_000)
_STEPS = ((0.06, 2000), (0.08, 1200), (0.1, 600), (0.15, 300))

_FEW_ROWS, _MANY_ROWS = 200, 500_000
_FEW_GROUPS, _FEW_RARE_ROWS = 200, 25
_MOST_SHARE, _ENOUGH_ROWS, _ENOUGH_RARE_ROWS = 0.2, 25_000, 1_000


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
    eta, rounds = _steps(shape)
    params: dict[str, Any] = {"eta": eta, "max_depth": 4 + bisect(_DEEPER_FROM_ROWS, shape.rows)}
    if shape.rows >= _FEW_ROWS:
        # With plenty of rows, finding the interactions gains more than varying the trees.
        params |= {"subsample": 0.8, "colsample_bynode": 0.5 if shape.rows < 100_000 else 0.8}
        # Shrinking small leaves beats forbidding them. Both limits are in units of the hessians.
        limits = {"lambda": 8, "min_child_weight": 0.1}
        params |= {name: float(f"{v * shape.hessian_ratio:.1g}") for name, v in limits.items()}
    if shape.categories:
        # A split that may part many categories in any way fits their noise.
        params |= {"max_cat_to_onehot": 16, "max_cat_threshold": 8}
    # On a large table few rows are set aside, and they are not worth training twice for.
    return Choice(params, rounds, patience=round(5 / eta), refits=shape.rows < _MANY_ROWS)


def _steps(shape: Shape) -> tuple[float, int]:
    """The learning rate, and the rounds."""
    trees = shape.classes if shape.classes > 2 else 1
    eta, rounds = _STEPS[bisect(_LONGER_STEPS_FROM_CELLS, shape.rows * shape.features * trees)]
    if trees > 1:  # XGBoost doubles the hessians of several classes, which halves their steps
        eta, rounds = max(eta, 0.1), min(rounds, 600)
    if shape.params.get("booster") == "dart":  # dropping trees already shrinks them
        eta, rounds = 0.3, 100
    elif not shape.stops_early:
        rounds = min(rounds, 250)
    if shape.rounds:  # small steps would not arrive within a low limit
        eta = max(eta, min(0.3, round(15 / shape.rounds, 3)))
    return eta, rounds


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
