"""What several targets, and trees with a vector in each leaf, require of a job."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...common.errors import Problem
from ...common.text import dotted
from ...data.preprocess.schema import Schema
from ...runtime.objectives.objective import OBJECTIVES, objective_of

Version = tuple[int, int]

_VECTORS = "-p multi_strategy=multi_output_tree"


def target_problems(
    params: Mapping[str, Any], schema: Schema, xgboost: Version
) -> Iterator[Problem]:
    targets, objective = len(schema.labels), objective_of(params)
    if (given := params.get("num_target", targets)) != targets:
        cause = f"the Dataset's number of labels is {targets}"
        yield Problem(cause, f"-p num_target={given}", "Leave num_target out.")
    if targets == 1:
        return
    place = f"-p objective={objective.name}"
    if objective.several_targets_since is None:
        able = (
            o for o in OBJECTIVES.values() if o.several_targets_since and o.task == objective.task
        )
        remedy = f"Train a model for each label, or use {', '.join(each.name for each in able)}."
        yield Problem(f"{objective.name} takes only one label", place, remedy)
    elif xgboost < objective.several_targets_since:
        cause = f"{objective.name} cannot take several labels"
        yield _too_old(cause, objective.several_targets_since, xgboost, place, "Use another")


def vector_leaf_problems(
    params: Mapping[str, Any], xgboost: Version, schema: Schema | None = None
) -> Iterator[Problem]:
    """What this XGBoost cannot do with multi_output_tree. Without a `schema`, no table is read."""
    if params.get("multi_strategy") != "multi_output_tree":
        return
    refits_leaves = "objective" in params and objective_of(params).refits_leaves
    for is_asked, lack, since in (
        # Earlier versions store no gains, from which importance, drift and the report are made.
        (schema and schema.more_labels, "cannot take several labels", (3, 2)),
        (params.get("booster") == "dart", "cannot drop trees as dart does", (3, 3)),
        (schema and any(schema.category_counts), "cannot split on categories", (3, 4)),
        ("monotone_constraints" in params, "cannot keep monotone constraints", (3, 4)),
        ("interaction_constraints" in params, "cannot keep interaction constraints", (3, 4)),
        (refits_leaves, f"cannot minimise {params.get('objective')}", (3, 4)),
    ):
        if is_asked and xgboost < since:
            yield _too_old(f"multi_output_tree {lack}", since, xgboost, _VECTORS, "Leave it out")


def _too_old(cause: str, since: Version, found: Version, place: str, instead: str) -> Problem:
    needed, ours = dotted(since), dotted(found)
    cause += f" before XGBoost {needed}, and this job would have {ours}"
    return Problem(cause, place, f"{instead}, or train with XGBoost {needed} or newer.")
