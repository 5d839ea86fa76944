"""How well predictions match their labels: the objective's scores, and the run's own metrics."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from ...common.text import count
from ...config.objectives import reported_name
from ...runtime.objectives.objective import objective_of
from ..description import Description
from ..predicting.predictor import Floats
from . import tallies
from .losses import Doubles
from .tallies import Rows, ScoreTally


class Scorer:
    """Scores a table one batch at a time. Scorers of different parts of a table can be merged."""

    def __init__(
        self,
        about: Description,
        threshold: float | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> None:
        """`params` are the model's hyperparameters, as `Predictor.params` has them."""
        params = {**(params or {}), "objective": about.objective}
        self._names = score_names(params)
        self.tallies = list(_tallies(self._names, params, len(about.classes or ()), threshold))
        label = "label" if about.encoding.label_upper is None else "bounds"
        self._needed = [label] + ["weight"] * (about.encoding.weight is not None)
        self._needed += ["group"] * (about.encoding.group is not None)
        self._scored = self.unscored = 0

    def add(
        self,
        scores: Floats,
        labels: Doubles,
        weights: Any = None,
        groups: Any = None,
        uppers: Any = None,
    ) -> None:
        """`labels` are class numbers or values. They and `weights` are NaN where unknown."""
        weights = np.ones(len(labels)) if weights is None else weights
        known = np.isfinite(labels) & np.isfinite(weights) & (weights >= 0)
        if groups is not None:
            known &= groups != None  # noqa: E711 - this compares each element
        self.unscored += int((~known).sum())
        known &= weights > 0
        if not known.all():
            labels, scores, weights = labels[known], scores[known], weights[known]
            groups, uppers = (None if each is None else each[known] for each in (groups, uppers))
        self._scored += len(labels)
        for tally in self.tallies if len(labels) else []:
            tally.add(Rows(scores, labels, weights, groups, uppers))

    def merge(self, later: Self) -> None:
        self._scored += later._scored
        self.unscored += later.unscored
        for tally, later_tally in zip(self.tallies, later.tallies, strict=True):
            tally.merge(later_tally)

    def notices(self) -> list[str]:
        if not self.unscored:
            return []
        what = " or ".join(self._needed)
        return [f"{count(self.unscored, 'row')} with no known {what} left unscored."]

    def scores(self) -> dict[str, float]:
        """Return the scores, leaving out undefined ones, such as the AUC of a single class."""
        found: dict[str, float] = {}
        for tally in self.tallies if self._scored else []:
            found |= tally.scores()
        return {n: float(found[n]) for n in self._names if math.isfinite(found.get(n, math.nan))}


def score_names(params: Mapping[str, Any]) -> list[str]:
    """List the objective's scores, and then the metrics that training reported."""
    objective = objective_of(params)
    names, quantiles = list(objective.score_names(params)), objective.quantiles(params)
    if len(quantiles) > 1:
        names.remove("coverage")
        names += [*(f"coverage_{each:g}" for each in quantiles), "interval_coverage"]
    # With XGBoost's default way of making pairs, their number is the depth that is optimised.
    cut_off = params.get("lambdarank_num_pair_per_sample")
    if cut_off and params.get("lambdarank_pair_method", "topk") == "topk":
        names.append(f"{objective.loss}@{cut_off}")
    names += params.get("eval_metric") or [reported_name(objective.loss, dict(params))]
    return list(dict.fromkeys(names))


def _tallies(
    names: Sequence[str], params: Mapping[str, Any], classes: int, threshold: float | None
) -> Iterator[ScoreTally]:
    if classes:
        yield tallies.ClassCounts(classes, threshold)
        yield tallies.ClassLosses(names, params)
    elif objective_of(params).task == "ranking":
        yield tallies.RankingScores(names, params.get("ndcg_exp_gain", True))
    elif objective_of(params).has_bounds:
        yield from (tallies.BoundLosses(names, params), tallies.BoundConcordance())
    else:
        yield tallies.ValueLosses(names, params)
    if any(name in names for name in tallies.CurveAreas.NAMES):
        yield tallies.CurveAreas(classes)
    if "r2" in names:
        yield tallies.ExplainedVariance()
    if "quantile" in names or "pinball" in names:
        yield tallies.QuantileLosses(names, params)
    if "expectile" in names:
        yield tallies.ExpectileLoss(names, params)
    if objective_of(params).has_risk_sets:
        yield tallies.SurvivalScores()
