"""Refuses an objective that does not suit censored labels, or the lack of them."""

from collections.abc import Iterator
from typing import Any

from ...common.errors import Problem
from ...runtime.objectives.objective import CENSORED_OBJECTIVE, objective_of


def censoring_problems(params: dict[str, Any], has_upper: bool) -> Iterator[Problem]:
    if "objective" not in params or objective_of(params).has_bounds == has_upper:
        return
    name = params["objective"]
    if has_upper:
        cause = f"--label-upper requires {CENSORED_OBJECTIVE}, as {name} would ignore the bounds"
        yield Problem(cause, f"-p objective={name}", "Leave out the objective, or --label-upper.")
    else:
        from ...data.preprocess.bounds import FROM_EVENTS  # loads Arrow

        cause = f"{name} requires --label-upper, or it would take censored times for events"
        remedy = f"Name a column with each event's time, and empty where censored. {FROM_EVENTS}"
        yield Problem(cause, f"-p objective={name}", remedy)
