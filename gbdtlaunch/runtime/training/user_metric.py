"""Scores the validation rows by a user's metric.

Such a metric need not be a sum over rows, so it cannot be put together from the workers' parts.
The job therefore gives every worker all the validation rows, in one order.
"""

from collections.abc import Mapping

import numpy as np
import xgboost
from numpy.typing import NDArray

from ..functions.metric import metric_value
from ..job import Job
from ..objectives.base import Objective
from ..objectives.objective import objective_of
from ..objectives.outputs import class_probabilities
from .collective import Caller, merge_disjoint
from .evaluation import labels_of


def user_scores(
    job: Job,
    booster: xgboost.Booster,
    matrices: Mapping[str, xgboost.DMatrix],
    collectively: Caller = lambda call, *arguments: call(*arguments),
) -> dict[str, float]:
    """Every worker calls this, and gets rank 0's value so that all stop together."""
    if not (job.functions and job.functions.metric and "validation" in matrices):
        return {}
    objective, matrix, value = objective_of(job.params), matrices["validation"], np.zeros(1)
    predictions = _predictions(objective, booster, matrix, job.layout.targets)
    if collectively(xgboost.collective.get_rank) == 0:
        labels, weights = labels_of(matrix), matrix.get_weight()
        weights = weights if len(weights) else np.ones(len(labels), np.float32)
        value[0] = metric_value(job.functions.metric, objective, predictions, labels, weights)
    return {job.watched_metric: float(collectively(merge_disjoint, value)[0])}


def _predictions(
    objective: Objective, booster: xgboost.Booster, matrix: xgboost.DMatrix, targets: int
) -> NDArray[np.float32]:
    """What `predict` gives before any calibration. The booster has it in its cache."""
    by_margin = not objective.applies_inverse_link
    found = booster.predict(matrix, output_margin=by_margin, validate_features=False)
    outputs = np.asarray(found, np.float32).reshape(matrix.num_row(), -1)
    if targets > 1:
        return outputs
    if objective.task == "binary":
        return class_probabilities(outputs, by_margin)[:, 1]
    if objective.task == "multiclass":
        return class_probabilities(outputs, by_margin)
    return outputs[:, 0] if outputs.shape[1] == 1 else np.sort(outputs, axis=1)  # quantiles
