"""Running totals for each kind of score.

Tallies merge, so that the parts of a table can be scored anywhere. Only those that compare rows
with each other, for ranking and survival, keep values for every row.
"""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...runtime.objectives.auc import AREA_METRICS, ClassHistograms
from ...runtime.objectives.cox import PartialLikelihood
from ...runtime.objectives.objective import objective_of
from ...runtime.objectives.outputs import expectile_loss, pinball
from ...runtime.objectives.ranking_metrics import Ranking, RankingMetric
from ..predicting.predictor import Floats, choose
from .losses import LOSSES, ROOT_MEANS, Doubles, negative_log, row_losses
from .survival import concordance, concordance_of_times

_EPSILON = np.finfo(np.float64).eps


@dataclass(frozen=True)
class Rows:
    """A batch of one or more rows, each with a known label and a weight above 0."""

    scores: Floats  # a column for each class or output
    labels: Doubles  # class numbers, or values
    weights: Doubles
    groups: NDArray[Any] | None
    uppers: Doubles | None = None  # if the labels are lower bounds

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        """As the 32-bit floats that training saw, which decides which of them are equal."""
        assert self.uppers is not None
        return self.labels.astype(np.float32), self.uppers.astype(np.float32)


class ScoreTally(ABC):
    @abstractmethod
    def add(self, rows: Rows) -> None: ...

    @abstractmethod
    def merge(self, later: Self) -> None: ...

    @abstractmethod
    def scores(self) -> dict[str, float]:
        """Return the scores, with NaN for undefined ones. Scores not asked for may be included."""


class Means(ScoreTally):
    """Keeps a sum for each batch and adds them exactly, so the order of merging cannot matter."""

    def __init__(self, names: Sequence[str], params: Mapping[str, Any]) -> None:
        self._names, self._params = names, params
        self._sums: dict[str, list[float]] = defaultdict(list)
        self._weights: list[float] = []

    @abstractmethod
    def values(self, rows: Rows) -> Iterator[tuple[str, NDArray[Any]]]:
        """Each score's name, and its value for each row."""

    def add(self, rows: Rows) -> None:
        self._weights.append(float(rows.weights.sum()))
        for name, values in self.values(rows):
            total = float((values * rows.weights).sum()) if np.isfinite(values).all() else math.nan
            self._sums[name].append(total)

    def merge(self, later: Self) -> None:
        self._weights += later._weights
        for name, sums in later._sums.items():
            self._sums[name] += sums

    def scores(self) -> dict[str, float]:
        weight = math.fsum(self._weights)
        means = {name: math.fsum(sums) / weight for name, sums in self._sums.items()}
        return means | {name: math.sqrt(means[name]) for name in ROOT_MEANS if name in means}


class ValueLosses(Means):
    """The losses of a model that predicts one value."""

    def values(self, rows: Rows) -> Iterator[tuple[str, NDArray[Any]]]:
        predicted = rows.scores[:, 0].astype(np.float64)
        for name in self._names:
            if name.partition("@")[0] in LOSSES:
                yield name, row_losses(name, rows.labels, predicted, self._params)


class QuantileLosses(Means):
    def values(self, rows: Rows) -> Iterator[tuple[str, NDArray[Any]]]:
        quantiles = self._params["quantile_alpha"]
        losses = pinball(rows.labels, rows.scores, quantiles)
        yield from (("pinball", losses), ("quantile", losses))
        # A prediction is often a label's own value, which it equals only as a 32-bit float.
        labels = rows.labels.astype(np.float32)
        if len(quantiles) == 1:
            yield "coverage", labels <= rows.scores[:, 0]
            return
        for quantile, predicted in zip(quantiles, rows.scores.T, strict=True):
            yield f"coverage_{quantile:g}", labels <= predicted
        yield "interval_coverage", (rows.scores[:, 0] <= labels) & (labels <= rows.scores[:, -1])


class ExpectileLoss(Means):
    def values(self, rows: Rows) -> Iterator[tuple[str, NDArray[Any]]]:
        yield "expectile", expectile_loss(rows.labels, rows.scores, self._params["expectile_alpha"])


class BoundLosses(Means):
    """The losses of predicted times, given the bounds of the true ones."""

    def values(self, rows: Rows) -> Iterator[tuple[str, NDArray[Any]]]:
        from ...runtime.objectives.aft import TimeDistribution  # loads scipy

        (lowers, uppers), times = rows.bounds, rows.scores[:, 0]
        margins = np.log(times, dtype=np.float64)
        yield "aft-nloglik", TimeDistribution.of(self._params).losses(lowers, uppers, margins)
        yield "interval-regression-accuracy", (lowers <= times) & (times <= uppers)


class ClassLosses(Means):
    def values(self, rows: Rows) -> Iterator[tuple[str, NDArray[Any]]]:
        labels = rows.labels.astype(np.intp)
        for name in self._names:
            if name in ("logloss", "mlogloss"):
                yield name, negative_log(rows.scores[np.arange(len(labels)), labels])
            elif name == "merror":
                yield name, rows.scores.argmax(axis=1) != labels
            elif name.partition("@")[0] in LOSSES:
                yield name, row_losses(name, rows.labels, self._output(rows.scores), self._params)

    def _output(self, probabilities: Floats) -> Doubles:
        """What XGBoost's metrics see of a binary model: a probability, or else a margin."""
        negative, positive = probabilities.astype(np.float64).T
        if objective_of(self._params).applies_inverse_link:
            return np.asarray(positive)
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(positive) - np.log(negative))


class ExplainedVariance(ScoreTally):
    """R2. Each batch's spread is around its own mean, as plain sums of squares would cancel."""

    def __init__(self) -> None:
        self._batches: list[tuple[float, float, float, float]] = []

    def add(self, rows: Rows) -> None:
        weight = rows.weights.sum()
        mean = (rows.labels * rows.weights).sum() / weight
        spread, squared_error = (
            (np.square(rows.labels - centre) * rows.weights).sum()
            for centre in (mean, rows.scores[:, 0])
        )
        self._batches.append((weight, mean, spread, squared_error))

    def merge(self, later: Self) -> None:
        self._batches += later._batches

    def totals(self) -> tuple[float, float, float, float]:
        """The weight, the mean label, and the sums of squares around it and the predictions."""
        weights, means, spreads, squared_errors = np.array(self._batches).T
        weight = math.fsum(weights)
        mean = math.fsum(weights * means) / weight
        spread = math.fsum(spreads) + math.fsum(weights * (means - mean) ** 2)
        return weight, mean, spread, math.fsum(squared_errors)

    def scores(self) -> dict[str, float]:
        weight, mean, spread, squared_error = self.totals()
        varies = spread / weight > (64 * _EPSILON * mean) ** 2  # by more than rounding
        return {"r2": 1 - squared_error / spread if varies else math.nan}


class ClassCounts(ScoreTally):
    def __init__(self, classes: int, threshold: float | None) -> None:
        self.threshold = threshold
        # For each class, the weight of the rows labelled with it, predicted as it, and both.
        self.weights = np.zeros((3, classes))

    def add(self, rows: Rows) -> None:
        labels, weights = rows.labels.astype(np.intp), rows.weights
        chosen = choose(rows.scores, self.threshold)
        counted = (labels, weights), (chosen, weights), (labels, weights * (chosen == labels))
        self.weights += [np.bincount(codes, its, rows.scores.shape[1]) for codes, its in counted]

    def merge(self, later: Self) -> None:
        self.weights += later.weights

    def scores(self) -> dict[str, float]:
        return class_scores(*self.weights)


def class_scores(actual: Doubles, chosen: Doubles, correct: Doubles) -> dict[str, Any]:
    """The scores of `ClassCounts.weights`. The last axis is the class."""
    precision, recall = _ratio(correct, chosen), _ratio(correct, actual)
    f1 = _ratio(2 * correct, actual + chosen)
    return {
        "accuracy": correct.sum(axis=-1) / actual.sum(axis=-1),
        "balanced_accuracy": recall.mean(axis=-1, where=actual > 0),
        "f1_macro": f1.mean(axis=-1, where=actual + chosen > 0),
        "precision": precision[..., -1],
        "recall": recall[..., -1],
        "f1": f1[..., -1],
    }


def _ratio(parts: Doubles, wholes: Doubles) -> Doubles:
    return parts / np.where(wholes > 0, wholes, 1)


class CurveAreas(ScoreTally):
    NAMES = (*AREA_METRICS, "average_precision")

    def __init__(self, classes: int) -> None:
        self.histograms = ClassHistograms(classes)

    def add(self, rows: Rows) -> None:
        self.histograms.add(rows.labels, rows.scores, rows.weights)

    def merge(self, later: Self) -> None:
        self.histograms.merge(later.histograms)

    def scores(self) -> dict[str, float]:
        return self.histograms.areas()


class _AllRows(ScoreTally):
    def __init__(self) -> None:
        self._batches: list[tuple[NDArray[Any], ...]] = []

    def add(self, rows: Rows) -> None:
        # Training saw the labels as 32-bit floats, which decides which of them are tied.
        kept = rows.labels.astype(np.float32), rows.scores[:, 0].copy(), rows.weights
        self._batches.append(kept if rows.groups is None else (*kept, rows.groups))

    def merge(self, later: Self) -> None:
        self._batches += later._batches

    def _columns(self) -> list[NDArray[Any]]:
        return list(map(np.concatenate, zip(*self._batches, strict=True)))


class SurvivalScores(_AllRows):
    def scores(self) -> dict[str, float]:
        labels, hazards, weights, *_ = self._columns()
        return {
            "concordance": concordance(labels, hazards, weights),
            "cox-nloglik": PartialLikelihood(labels, weights).loss(hazards),
        }


class BoundConcordance(_AllRows):
    def add(self, rows: Rows) -> None:
        self._batches.append((*rows.bounds, rows.scores[:, 0].copy(), rows.weights))

    def scores(self) -> dict[str, float]:
        return {"concordance": concordance_of_times(*self._columns())}


class RankingScores(_AllRows):
    def __init__(self, names: Sequence[str], exponential_gain: bool) -> None:
        super().__init__()
        self._names, self._exponential_gain = names, exponential_gain

    def add(self, rows: Rows) -> None:
        if rows.groups is not None:
            super().add(rows)

    def scores(self) -> dict[str, float]:
        if not self._batches:
            return {}
        labels, scores, weights, groups = self._columns()
        with np.errstate(all="ignore"):  # the exponential gain of a huge grade gives NaN
            ranking = Ranking.of_rows(
                _numbered(groups), labels, scores, weights, self._exponential_gain
            )
            return {n: ranking.mean(its) for n in self._names if (its := RankingMetric.named(n))}


def _numbered(groups: NDArray[Any]) -> NDArray[Any]:
    if groups.dtype != object:
        return groups
    import polars as pl

    return pl.Series(groups.tolist(), dtype=pl.String).rank("dense").to_numpy()
