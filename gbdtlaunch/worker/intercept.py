"""The model's starting prediction. XGBoost's own estimate varies with the worker count."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xgboost

from .job import Job
from .objectives import objective_of
from .shards import Table
from .summary import MergedSummary
from .weighted_sample import Weights, weighted_quantiles


@dataclass(frozen=True)
class LabelSummary:
    """The labels' part of a merged summary. It is small enough to keep for a search's trials."""

    means: list[float]
    sample: Table
    weights: Weights | None

    @classmethod
    def of(cls, summary: MergedSummary) -> "LabelSummary":
        return cls(summary.label_means.tolist(), summary.labels.copy(), summary.weights)

    def quantiles(self, shares: Sequence[float]) -> list[float]:
        if self.weights is None:
            return list(map(float, np.quantile(self.sample, shares)))
        return list(map(float, weighted_quantiles(self.sample, self.weights, shares)))


def base_score(labels: LabelSummary, job: Job) -> float | str:
    objective = objective_of(job.params)
    if job.has_offset:
        # A base margin replaces this. Given none, the model answers for an offset of 0.
        return objective.link.at_margin_zero
    intercept = objective.intercept(labels, job.params)
    if not isinstance(intercept, list):
        return intercept
    # XGBoost takes an intercept for each output, as text, from version 3.1.
    major, minor = map(int, xgboost.__version__.split(".")[:2])
    return str(intercept) if (major, minor) >= (3, 1) else float(np.mean(intercept))
