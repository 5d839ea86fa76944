"""The training rows' `logloss`, which XGBoost computes a row at a time, in a sixth of a round.

numpy takes under a third of that CPU time, but on one thread. The two agree to about eight digits.
Early stopping is unaffected, as it watches the validation rows, which XGBoost always scores.
"""

import math

import numpy as np
import xgboost

from ..job import Job
from ..objectives.base import target_count
from .collective import sum_over_workers

_MOST_THREADS = 3  # with more, XGBoost is as fast
_BLOCK_ROWS = 2**15  # fits the processor's cache
_SMALLEST_PROBABILITY = 1e-16  # as in XGBoost


class LogLossEvaluator:
    """Stands in for an `Evaluator` whose only metric is the `logloss` of two classes."""

    def __init__(self, matrix: xgboost.DMatrix) -> None:
        self._matrix, self._is_negative = matrix, matrix.get_label() == 0

    @staticmethod
    def suits(job: Job) -> bool:
        params = job.params
        return (
            (params["objective"], params["eval_metric"]) == ("binary:logistic", ["logloss"])
            and target_count(params) == 1
            and params.get("device", "cpu") == "cpu"
            and job.threads <= _MOST_THREADS
        )

    def scores(self, booster: xgboost.Booster) -> dict[str, float]:
        """Return the mean over all the workers' rows. Every worker must call this."""
        margins = booster.predict(self._matrix, output_margin=True, validate_features=False)
        weights, total = self._matrix.get_weight(), 0.0
        for start in range(0, len(margins), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            with np.errstate(over="ignore"):
                positive = 1 / (1 + np.exp(-margins[block]))
            own_class = np.abs(self._is_negative[block] - positive)
            logs = np.log(np.maximum(own_class, _SMALLEST_PROBABILITY))
            total -= (logs * weights[block] if len(weights) else logs).sum(dtype=np.float64)
        weight = weights.sum(dtype=np.float64) if len(weights) else len(margins)
        total, weight = sum_over_workers(np.array([total, weight])).tolist()
        return {"logloss": total / weight if weight else math.nan}
