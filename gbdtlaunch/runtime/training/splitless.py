"""Fails a run whose model has no split because of the scale of its weights or labels."""

import math

import xgboost

from ..job import Job
from ..model_file.categories import forest_of
from ..objectives.defaults import with_defaults
from ..objectives.scale import TreeSums
from ..objectives.user_loss import objective_for
from ..util import ubjson
from .loading.intercept import LabelSummary

# The plan refuses only a scale at which no split is possible. Once training has made no split,
# a scale within this factor of that limit is blamed too.
_SLACK = 50


class NoSplit(Exception):
    """The model would give every row the same prediction."""


def require_splits(model: bytes | bytearray, rounds: int, labels: LabelSummary, job: Job) -> None:
    """Raise NoSplit if the scale kept the last `rounds`, which this job added, from splitting."""
    if not labels.features_vary:  # there is nothing to learn at any scale
        return
    whole = xgboost.Booster({"nthread": 1}, [], bytearray(model))
    added = whole[whole.num_boosted_rounds() - rounds :]
    # With experts, the gate's splits are in every tree, with no gain.
    if any(added.get_score(importance_type="total_gain" if job.experts else "weight").values()):
        return
    trees = forest_of(ubjson.loads(added.save_raw("ubj")))["trees"]
    labels = labels.by_target()[0]  # whose tree comes first
    has_parent, objective = bool(job.parent_categories), objective_for(job.params, job.functions)
    if not objective.has_known_hessian:
        if not has_parent and labels.scale().standard_deviation:
            raise NoSplit(_why_of_user_loss(float(trees[0]["sum_hessian"][0]), job))
        return
    # A parent that fits the rows leaves small hessians, and so do many or rare classes.
    is_measured = objective.task == "regression" and not (has_parent or job.experts)
    sums = TreeSums(
        labels.scale(),
        job.params,
        share=job.train.copies / (job.experts or 1),
        starts_at_intercept=not (has_parent or job.has_offset),
        measured_hessian=float(trees[0]["sum_hessian"][0]) if is_measured else math.inf,
    )
    for fault in sums.faults(_SLACK):
        raise NoSplit(f"no tree has a split: {fault.cause}. {fault.remedy}")


def _why_of_user_loss(hessian: float, job: Job) -> str:
    limit = with_defaults(job.params)["min_child_weight"]
    return (
        f"no tree has a split: the hessians of --objective-function add up to {hessian:.2g}, with "
        f"min_child_weight={limit:g}. Scale up the gradients and hessians, or lower the penalties."
    )
