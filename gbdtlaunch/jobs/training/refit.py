"""Decides whether a training ends with a refit on its training and validation rows together."""

from collections.abc import Iterator

from ...common.errors import Problem
from ...config.spec import Spec
from ...data.datasets.manifest import Manifest
from .decision import DecisionOptions

_LEAVE_OUT = "Leave out one of the two."


def option_problems(spec: Spec, decision: DecisionOptions) -> Iterator[Problem]:
    """What an explicit --refit or --no-refit conflicts with. It needs no data."""
    if spec.tune and spec.tune.folds:
        if spec.model.refit is False:
            cause = "--folds requires the refit on all rows, as no fold's model has seen them all"
            yield Problem(cause, "--no-refit", "Leave it out, or use --validation, not --folds.")
    elif spec.model.refit:
        if spec.model.experts:
            yield Problem("--experts does not support --refit", "--refit", _LEAVE_OUT)
        yield from _decision_problems(decision)


def _decision_problems(decision: DecisionOptions, is_thinned: bool = False) -> Iterator[Problem]:
    if decision.needs_validation:
        chosen = " ".join(decision.flags) + ", which --sample-negatives implies," * is_thinned
        cause = f"{chosen} needs validation rows that the model has not trained on"
        remedy = (
            "Pass --no-refit, or else --no-calibrate and a number for any --threshold. "
            "`tune --folds 5` trains on all rows, and chooses both on out-of-fold predictions."
        )
        yield Problem(cause, "--refit", remedy)


def data_problems(decision: DecisionOptions, manifest: Manifest) -> Iterator[Problem]:
    """Why a Dataset cannot be refitted, given the decision options with their defaults."""
    if not manifest.validation:
        cause = "--refit requires validation rows, and the Dataset has none"
        remedy = "Hold some out with --validation 0.2, or leave it out: all rows are trained on."
        yield Problem(cause, "--refit", remedy)
    else:
        yield from _decision_problems(decision, decision.calibrate and manifest.encoding.is_thinned)


def is_held_out_by_fraction(manifest: Manifest) -> bool:
    """Whether we chose the validation rows. Those that a user named are a test set until asked."""
    return manifest.options.validation_fraction is not None
