"""What `--distribution classes` cannot train."""

from collections.abc import Iterator
from typing import Any

from ..common.errors import Problem
from ..common.text import count
from ..runtime.objectives.objective import objective_of

_USE_ROWS = "--distribution sharded, which divides the rows"


def class_parallel_problems(params: dict[str, Any], instances: int) -> Iterator[Problem]:
    """Before there is data, `params` may lack the objective and the number of classes."""
    objective, classes = params.get("objective"), params.get("num_class")
    if objective and objective_of(params).task != "multiclass":
        cause = f"only a multi-class objective has a tree for each class, and this is {objective}"
        yield Problem(cause, "--distribution classes", f"Use {_USE_ROWS}.")
    elif classes and instances > classes:
        cause = f"with {classes} classes, {count(instances - classes, 'instance')} would be idle"
        yield Problem(cause, f"--instances {instances}", f"Use at most {classes}, or {_USE_ROWS}.")
    for name, value, cause in (
        ("booster", "dart", "dart drops and reweights the trees of all classes together"),
        ("multi_strategy", "multi_output_tree", "such a tree serves all classes at once"),
    ):
        if params.get(name) == value:
            yield Problem(cause, f"-p {name}={value}", f"Leave it out, or use {_USE_ROWS}.")
