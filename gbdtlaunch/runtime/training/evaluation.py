"""A booster's metrics after each round.

XGBoost computes most of them. We compute those where it would differ from `predict`:

- the ranking metrics (see `ranking_metrics`);
- the loss of several quantiles or expectiles, whose predictions must be sorted first;
- Cox's likelihood, where XGBoost ignores the weights;
- `auc` and `aucpr` on several workers, where XGBoost averages the workers' own values, and
  for several targets, where they are the mean over those.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from ..objectives.auc import AREA_METRICS, ClassHistograms
from ..objectives.base import target_count
from ..objectives.cox import PartialLikelihood
from ..objectives.objective import objective_of
from ..objectives.outputs import LEVEL_LOSSES, class_probabilities
from ..objectives.ranking_metrics import Groups, Ranking, RankingMetric
from .collective import allgather

Params = Mapping[str, Any]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]

_RANKED_ROWS = 2**16  # rows are ranked in blocks, since each takes about 60 bytes


def for_booster(params: Params) -> dict[str, Any]:
    """Remove the metrics that we compute from the parameters, as XGBoost fails on some of them."""
    own = _own_metrics(params)
    left = [name for name in params["eval_metric"] if name not in own]
    taken = objective_of(params).for_xgboost(params)
    return taken | {"eval_metric": left, "disable_default_eval_metric": True}


def labels_of(matrix: xgboost.DMatrix) -> Floats:
    """A label for each row, or a column for each target, which XGBoost 3.0 would flatten."""
    labels = matrix.get_label()
    return labels.reshape(matrix.num_row(), -1) if labels.size > matrix.num_row() else labels


def without_features(matrix: xgboost.DMatrix) -> xgboost.DMatrix:
    """Copy all but the features. A booster with no trees then scores the copy's base margin."""
    nothing = np.full((matrix.num_row(), 1), np.nan, np.float32)
    copy = xgboost.DMatrix(nothing, labels_of(matrix), nthread=1)
    for field in ("weight", "label_lower_bound", "label_upper_bound"):
        if len(values := matrix.get_float_info(field)):
            copy.set_float_info(field, values)
    return copy


def _own_metrics(params: Params) -> list[str]:
    has_several_levels = len(objective_of(params).levels(params)) > 1
    has_parts = xgboost.collective.get_world_size() > 1 or target_count(params) > 1
    return [
        name
        for name in params["eval_metric"]
        if RankingMetric.named(name)
        or name == "cox-nloglik"
        or (name in LEVEL_LOSSES and has_several_levels)
        or (name in AREA_METRICS and has_parts)
    ]


class Evaluator:
    """Scores boosters whose parameters are those of `for_booster`, on one matrix."""

    def __init__(
        self,
        params: Params,
        matrix: xgboost.DMatrix,
        filler_rows: int = 0,
        most_distinct: int | None = None,
    ) -> None:
        """The matrix's last `filler_rows` are not scored. For `most_distinct`, see `Histogram`."""
        self._params, self._matrix, self._most_distinct = params, matrix, most_distinct
        self._objective, self._own = objective_of(params), _own_metrics(params)
        self._rows = matrix.num_row() - filler_rows
        self._blocks: list[tuple[slice, Groups]] = []
        if self._objective.task == "ranking":
            sizes = np.diff(matrix.get_uint_info("group_ptr"))
            count = len(sizes) - filler_rows
            is_exponential = self._objective.parameter("ndcg_exp_gain", params)
            groups = Groups(sizes[:count], matrix.get_label(), self._weights(count), is_exponential)
            self._blocks = list(groups.in_blocks(_RANKED_ROWS))
        if self._objective.has_risk_sets:
            self._likelihood = PartialLikelihood(matrix.get_label(), self._weights(self._rows))

    def scores(self, booster: xgboost.Booster) -> dict[str, float]:
        """Return the metrics of all the workers' rows, in order. Every worker must call this."""
        found = self._own_scores(booster) if self._own else {}
        if left := [name for name in self._params["eval_metric"] if name not in self._own]:
            if self._objective.has_bounds:
                # Any other `set_param` or `reset` puts the scale of aft-nloglik back to 1.
                names = self._objective.parameters
                booster.set_param({n: self._objective.parameter(n, self._params) for n in names})
            values = (entry.split(":")[1] for entry in booster.eval(self._matrix).split()[1:])
            found |= dict(zip(left, map(float, values), strict=True))
        return {name: found[name] for name in self._params["eval_metric"]}

    def _own_scores(self, booster: xgboost.Booster) -> dict[str, float]:
        if self._objective.task == "ranking":
            return self._ranking_scores(self._predict(booster, 1, by_margin=True)[:, 0])
        if self._objective.has_risk_sets:
            hazards = self._predict(booster, 1, by_margin=False)[:, 0]
            return {"cox-nloglik": self._likelihood.loss(hazards)}
        labels, weights = self._matrix.get_label(), self._weights(self._rows)
        if levels := self._objective.levels(self._params):
            ordered = np.sort(self._predict(booster, len(levels), by_margin=True), axis=1)
            losses = LEVEL_LOSSES[self._objective.loss](labels, ordered, levels)
            return {self._objective.loss: _mean_over_workers([_weighted_sum(losses, weights)])}
        by_margin = not self._objective.applies_inverse_link
        outputs = self._predict(booster, self._objective.output_count(self._params), by_margin)
        targets = target_count(self._params)
        by_target = zip(labels.reshape(-1, targets).T, np.hsplit(outputs, targets), strict=True)
        areas = [self._areas(y, class_probabilities(p, by_margin), weights) for y, p in by_target]
        return {name: math.fsum(each[name] for each in areas) / targets for name in AREA_METRICS}

    def _areas(self, labels: Floats, probabilities: Floats, weights: Floats) -> dict[str, float]:
        histograms = ClassHistograms(probabilities.shape[1], self._most_distinct)
        histograms.add(labels, probabilities, weights)
        histograms.merge_over_workers()
        return histograms.areas()

    def _ranking_scores(self, margins: Floats) -> dict[str, float]:
        metrics = {name: metric for name in self._own if (metric := RankingMetric.named(name))}
        sums: dict[str, list[tuple[float, float]]] = {name: [] for name in metrics}
        for rows, groups in self._blocks:
            ranking = Ranking(groups, margins[rows])
            for name, metric in metrics.items():
                sums[name].append(_weighted_sum(ranking.by_group(metric), groups.weights))
        return {name: _mean_over_workers(each) for name, each in sums.items()}

    def _predict(self, booster: xgboost.Booster, outputs: int, by_margin: bool) -> Floats:
        """Read the predictions from the booster's cache, so that no tree is walked again."""
        found = booster.predict(self._matrix, output_margin=by_margin, validate_features=False)
        return np.asarray(found, np.float32).reshape(-1, outputs)[: self._rows]

    def _weights(self, count: int) -> Floats:
        weights = self._matrix.get_weight()
        return weights[:count] if len(weights) else np.ones(count, np.float32)


def _weighted_sum(values: Doubles, weights: NDArray[Any]) -> tuple[float, float]:
    """Return the weighted sum of the values, and the total weight."""
    return float((values * weights).sum()), float(weights.sum(dtype=np.float64))


def _mean_over_workers(sums: list[tuple[float, float]]) -> float:
    own = np.array(sums, np.float64).reshape(-1, 2).sum(axis=0, keepdims=True)
    total, weight = map(math.fsum, np.vstack(list(allgather(own))).T)
    return total / weight if weight else math.nan
