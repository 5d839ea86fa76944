"""Decides whether a training ends with a refit on its training and validation rows together."""

from collections.abc import Iterator
from typing import Any

from ...common.errors import Problem
from ...config.spec import DataSpec, Spec
from ...data.datasets.manifest import Manifest
from .decision import DecisionOptions

_LEAVE_OUT = "Leave out one of the two."


def option_problems(
    spec: Spec, decision: DecisionOptions, params: dict[str, Any]
) -> Iterator[Problem]:
    """What --folds, or an explicit --refit or --no-refit, conflicts with. It needs no data."""
    if spec.tune and spec.tune.folds:
        if spec.model.refit is False:
            cause = "--folds requires the refit on all rows, as no fold's model has seen them all"
            yield Problem(cause, "--no-refit", "Leave it out, or use --validation, not --folds.")
        yield from fold_problems(spec.data, decision, params)
    elif spec.model.refit:
        if spec.model.experts:
            yield Problem("--experts does not support --refit", "--refit", _LEAVE_OUT)
        yield from _decision_problems(decision)


def fold_problems(
    data: DataSpec, decision: DecisionOptions, params: dict[str, Any]
) -> Iterator[Problem]:
    """What needs validation rows after the folds of this table, which end on all its rows."""
    decision = decision.with_default(data.is_thinned, params)
    instead = "--folds ends by training on all rows. Use --validation 0.2 in its place"
    return _decision_problems(decision, data.is_thinned, "--folds", instead)


def _decision_problems(
    decision: DecisionOptions,
    is_thinned: bool = False,
    place: str = "--refit",
    instead: str = "Pass --no-refit",
) -> Iterator[Problem]:
    if decision.needs_validation:
        is_implied = is_thinned and bool(decision.calibrate)
        chosen = " ".join(decision.flags) + ", which --sample-negatives implies," * is_implied
        cause = f"{chosen} needs validation rows that the model has not trained on"
        remedy = f"{instead}, or else --no-calibrate and a number for any --threshold."
        yield Problem(cause, place, remedy)


def data_problems(decision: DecisionOptions, manifest: Manifest) -> Iterator[Problem]:
    """Why a Dataset cannot be refitted, given the decision options with their defaults."""
    if not manifest.validation:
        cause = "--refit requires validation rows, and the Dataset has none"
        remedy = "Hold some out with --validation 0.2, or leave it out: all rows are trained on."
        yield Problem(cause, "--refit", remedy)
    else:
        yield from _decision_problems(decision, manifest.encoding.is_thinned)
