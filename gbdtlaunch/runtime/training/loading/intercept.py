"""Choose the model's intercept, since XGBoost's own estimate varies with the worker count."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ...job import Job
from ...objectives.base import Params
from ...objectives.labels import LabelScale
from ...objectives.objective import objective_of
from ...shards.rows import Table
from ...util.xgboost_version import XGBOOST_VERSION
from .summary import MergedSummary
from .weighted_sample import Weights, weighted_quantiles

_BISECTIONS = 48

# XGBoost takes an intercept for each output, as text, from version 3.1.
HOLDS_SEVERAL_INTERCEPTS = XGBOOST_VERSION >= (3, 1)


@dataclass(frozen=True)
class LabelSummary:
    """The labels' part of a merged summary. It is small enough to keep for a search's trials."""

    means: list[float]
    sample: Table
    weights: Weights | None  # of the sample
    rows: int
    weight: float  # of all the rows
    features_vary: bool
    uppers: Table | None = None  # of the sample, if its labels are lower bounds

    @classmethod
    def of(cls, summary: MergedSummary) -> "LabelSummary":
        lows, highs = summary.values[:, :2].T
        is_missing = np.isnan(summary.sample)
        varies = (lows < highs) | (is_missing.any(axis=0) & ~np.isnan(lows))
        return cls(
            summary.label_means.tolist(),
            summary.labels.copy(),
            summary.weights,
            summary.rows,
            summary.weight,
            # A summary without features cannot show that they are all constant.
            features_vary=bool(varies.any()) or not len(varies),
            uppers=None if summary.uppers is None else summary.uppers.copy(),
        )

    def by_target(self) -> list["LabelSummary"]:
        """A summary of each label alone, which is what the other methods describe."""
        if self.sample.ndim == 1:
            return [self]
        pairs = zip(self.means, self.sample.T, strict=True)
        return [replace(self, means=[mean], sample=sample) for mean, sample in pairs]

    def scale(self) -> LabelScale:
        labels, [median] = self.sample.astype(np.float64), self.quantiles([0.5])
        mean = median + float(np.average(labels - median, weights=self.weights))
        deviation = float(np.sqrt(np.average((labels - mean) ** 2, weights=self.weights)))
        [distance] = replace(self, sample=np.abs(self.sample - median)).quantiles([0.5])
        return LabelScale(self.rows, self.weight, mean, deviation, median, distance)

    def quantiles(self, shares: Sequence[float]) -> list[float]:
        if self.weights is None:
            return list(map(float, np.quantile(self.sample, shares)))
        return list(map(float, weighted_quantiles(self.sample, self.weights, shares)))

    def expectiles(self, levels: Sequence[float]) -> list[float]:
        labels, weights = self._sorted(self.sample)

        def slope(alpha: float, value: float) -> float:
            errors = value - labels
            return float((np.where(errors < 0, alpha, 1 - alpha) * errors * weights).sum())

        return [_root(partial(slope, alpha), labels[0], labels[-1]) for alpha in levels]

    def likeliest_time(self, params: Params) -> float:
        from ...objectives.aft import TimeDistribution  # loads scipy

        assert self.uppers is not None
        return TimeDistribution.of(params).best_constant(*self._sorted(self.sample, self.uppers))

    def _sorted(self, *columns: Table) -> NDArray[np.float64]:
        """Columns of the sample, then its weights, in an order that the workers do not change."""
        weights = np.ones(len(self.sample)) if self.weights is None else self.weights
        table = np.array([*columns, weights], np.float64)
        return np.ascontiguousarray(table[:, np.lexsort(table[::-1])])


def _root(rising: Callable[[float], float], low: float, high: float) -> float:
    """Where a rising function is 0, by bisection; or the nearer end, if it is 0 nowhere between."""
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if rising(middle) < 0 else (low, middle)
    return float(high)


def base_score(labels: LabelSummary, job: Job) -> float | str:
    objective = objective_of(job.params)
    if job.has_offset:
        # XGBoost uses a row's offset in place of the intercept, so this stands for an offset of 0.
        return objective.link.at_margin_zero
    found = intercepts(labels, job)
    if len(found) > 1 and HOLDS_SEVERAL_INTERCEPTS:
        return str(found)
    # For several targets, see `target_intercepts`.
    return objective.link.at_margin_zero if job.layout.targets > 1 else float(np.mean(found))


def intercepts(labels: LabelSummary, job: Job) -> list[float]:
    """One for each class, level or target."""
    by_target = [
        objective_of(job.params).intercept(each, job.params) for each in labels.by_target()
    ]
    return list(map(float, np.ravel(by_target)))
