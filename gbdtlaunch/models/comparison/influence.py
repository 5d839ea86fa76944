"""Each row's influence on a score: the score, less the score without that row."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ...runtime.objectives.auc import ThresholdCurve
from ...runtime.objectives.cox import steps_from_latest
from ..evaluation import tallies
from ..evaluation.losses import ROOT_MEANS, Doubles
from ..evaluation.survival import pairs_of_bounds, pairs_with_earlier_steps
from ..evaluation.tallies import Rows
from ..predicting.predictor import choose

Influence: TypeAlias = Callable[[Rows], Doubles]


def of_tally(tally: tallies.ScoreTally, name: str, weight: float, lightest: Doubles) -> Influence:
    """`tally` has seen all the rows, which weigh `weight`. `lightest` is by class."""
    if isinstance(tally, tallies.CurveAreas):
        return _OnArea(tally, name, lightest)
    if isinstance(tally, tallies.ClassCounts):
        return partial(_on_counts, tally, name)
    if isinstance(tally, tallies.ExplainedVariance):
        return partial(_on_r2, *tally.totals())
    assert isinstance(tally, tallies.Means)
    return partial(_on_loss, tally, name, tally.scores()[name], weight)


def on_mean(values: Doubles, weights: Doubles, mean: float, weight: float) -> Doubles:
    return weights * (values - mean) / (weight - weights)


def _on_loss(tally: tallies.Means, name: str, score: float, weight: float, rows: Rows) -> Any:
    losses = next(values for found, values in tally.values(rows) if found == name)
    if name not in ROOT_MEANS:
        return on_mean(losses, rows.weights, score, weight)
    on_square = on_mean(losses, rows.weights, score**2, weight)
    return on_square / (score + np.sqrt(np.maximum(score**2 - on_square, 0)) if score else 1)


def _on_r2(weight: float, mean: float, spread: float, squared_error: float, rows: Rows) -> Any:
    own_error = rows.weights * np.square(rows.labels - rows.scores[:, 0])
    own_spread = rows.weights * np.square(rows.labels - mean) * weight / (weight - rows.weights)
    return (squared_error - own_error) / (spread - own_spread) - squared_error / spread


def _on_counts(tally: tallies.ClassCounts, name: str, rows: Rows) -> Any:
    classes = np.arange(rows.scores.shape[1])
    actual = rows.labels[:, None] == classes
    chosen = choose(rows.scores, tally.threshold)[:, None] == classes
    own = np.array([actual, chosen, actual & chosen]) * rows.weights[:, None]
    return tally.scores()[name] - tallies.class_scores(*tally.weights[:, None] - own)[name]


class _OnArea:
    """A row changes its own step of a curve, and shifts all the later ones.

    That is worked out once for each threshold, for the lightest row of either side, and scaled to
    each row's weight. It is exact where the rows of a class weigh the same.
    """

    def __init__(self, tally: tallies.CurveAreas, name: str, lightest: Doubles) -> None:
        curves = {n: each.curve() for n, each in tally.histograms.by_class.items()}
        sizes = {n: c.true_positives[-1] if name == "auc" else 1.0 for n, c in curves.items()}
        total, score = sum(sizes.values()), tally.scores()[name]
        self._by_class = {}
        for number, curve in curves.items():
            positive, negative = lightest[number], np.delete(lightest, number).min()
            area = getattr(curve, name)
            of_negative = (area - _area_without(name, curve, 0, negative)) / negative
            of_positive = (area - _area_without(name, curve, positive, 0)) / positive
            per_weight = np.array([of_negative, of_positive]) * sizes[number] / total
            if name == "auc":  # a class counts by its size, which its own rows add to
                per_weight[1] += (area - score) / total
            self._by_class[number] = curve.thresholds[::-1], per_weight[:, ::-1]

    def __call__(self, rows: Rows) -> Doubles:
        found = np.zeros(len(rows.labels))
        for number, (thresholds, per_weight) in self._by_class.items():
            steps = thresholds.searchsorted(rows.scores[:, number], side="right") - 1
            found += per_weight[(rows.labels == number).astype(np.intp), steps]
        return found * rows.weights


def _area_without(name: str, curve: ThresholdCurve, positive: float, negative: float) -> Any:
    """For each threshold, the area if that much weight were taken from the rows there."""
    after = np.array([curve.true_positives, curve.false_positives])
    own = np.diff(after, prepend=0)
    before, taken = after - own, np.array([[positive], [negative]])
    as_it_is = _step_areas(name, *before, *own)
    lighter = _step_areas(name, *before, *np.maximum(own - taken, 0))
    shifted = _step_areas(name, *np.maximum(before - taken, 0), *own) - as_it_is
    area = as_it_is.sum() + (lighter - as_it_is) + (shifted.sum() - np.cumsum(shifted))
    positives, negatives = after[:, -1] - taken[:, 0]
    return area / (positives * (negatives if name == "auc" else 1))


def _step_areas(name: str, found: Any, missed: Any, positive: Any, negative: Any) -> Any:
    """The terms of `ThresholdCurve`'s sums, from the weights before each step and those in it."""
    if name == "auc":
        return negative * (found + positive / 2)
    before, added = found + missed, positive + negative
    if name == "average_precision":
        return positive * (found + positive) / np.where(before + added > 0, before + added, 1)
    share = positive / np.where(added > 0, added, 1)
    growth = np.log1p(added / np.where(before > 0, before, np.inf))
    return share * (positive + (found - share * before) * growth)


def on_concordance(labels: Any, hazards: Any, weights: Doubles) -> Any:
    """A row is in pairs as the earlier event, and as the row that outlasts one."""
    steps, events = steps_from_latest(labels), weights * (labels > 0)
    lead, pairs = events * np.array(pairs_with_earlier_steps(steps, hazards, weights))
    as_later = weights * np.array(pairs_with_earlier_steps(steps.max() - steps, -hazards, events))
    without = (lead.sum() - lead - as_later[0]) / (pairs.sum() - pairs - as_later[1])
    return (lead.sum() / pairs.sum() - without) / 2


def on_concordance_of_times(rows: Rows) -> Any:
    """A row is in pairs as the earlier one, and as the later."""
    columns = *rows.bounds, rows.scores[:, 0], rows.weights
    (lead, pairs), as_later = pairs_of_bounds(*columns), pairs_of_bounds(*columns, as_later=True)
    without = (lead.sum() - lead - as_later[0]) / (pairs.sum() - pairs - as_later[1])
    return (lead.sum() / pairs.sum() - without) / 2


def on_partial_likelihood(labels: Any, hazards: Any, weights: Doubles) -> Any:
    """A row has a loss if it is an event, and is in the risk sets of the events up to its time."""
    steps, events = steps_from_latest(labels), weights * (labels > 0)
    at_risk = np.cumsum(np.bincount(steps, weights * hazards))
    exposure = np.cumsum((np.bincount(steps, events) / at_risk)[::-1])[::-1][steps]
    losses = np.log(at_risk[steps] / hazards)
    own = events * (losses - np.average(losses, weights=events))
    return (own + weights * hazards * exposure) / (events.sum() - events)
