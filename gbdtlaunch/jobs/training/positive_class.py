"""Checks the hyperparameters whose meaning depends on which class is positive."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...common.errors import Problem
from ...data.datasets.manifest import Label, unnamed_positive_class


def positive_class_problems(params: Mapping[str, Any], label: Label) -> Iterator[Problem]:
    """Refuse such hyperparameters if we chose the positive class only because it is rare."""
    if not label.positive_by_rarity:
        return
    directions = params.get("monotone_constraints", [])
    middle = 0 if params.get("objective") == "binary:logitraw" else 0.5  # of the model's output
    is_one_sided = {
        "scale_pos_weight": params.get("scale_pos_weight", 1) != 1,
        "base_score": params.get("base_score", middle) != middle,
        "monotone_constraints": any(
            directions.values() if isinstance(directions, Mapping) else directions
        ),
        "eval_metric": any(
            metric.startswith("error@") and float(metric.removeprefix("error@")) != middle
            for metric in params.get("eval_metric", [])
        ),
    }
    for name in filter(is_one_sided.get, is_one_sided):
        yield unnamed_positive_class(f"-p {name}", label.classes or [])
