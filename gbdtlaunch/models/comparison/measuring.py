"""Score some rows for each model, and put an interval on the difference in one metric."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...runtime.objectives.ranking_metrics import Ranking, RankingMetric
from ...runtime.util.hashing import hash64
from ..evaluation.losses import Doubles
from ..evaluation.metrics import Scorer, score_names
from ..evaluation.tallies import BoundConcordance, BoundLosses, Rows, SurvivalScores
from ..evaluation.targets import joined_scores, overall
from . import influence
from .interval import Interval, Jackknife
from .row_file import Records, RowFile
from .rules import DECISIONS, OF_EACH_CLASS, OF_POSITIVES, Rules

# With fewer rows or queries, or fewer of a class or of events, no interval can be trusted.
FEWEST_UNITS, FEWEST_OF_A_KIND = 20, 5
COMPARED_AT_ONCE = 2**20  # rows, where a score compares them with each other


@dataclass(frozen=True)
class Measurement:
    rows: int
    units: int  # the rows, or for ranking the queries
    scores: list[dict[str, float]]  # of each model, without those that are undefined
    difference: Interval | None  # the first model's metric less the second's


def measure(rows: RowFile, rules: Rules) -> Measurement:
    if rules.targets:
        return _measure_targets(rows, rules)
    kind: type[_Scoring] = _ByRow
    if rules.objective.compares_rows:
        kind = _ByRiskSet if rules.objective.has_risk_sets else _ByQuery
    elif rules.objective.has_bounds:
        kind = _ByBounds
    models, census = [kind(rules, n) for n in range(len(rules.columns))], _Census(rules)
    with kind.blocks(rows) as blocks, np.errstate(all="ignore"):
        for block in blocks():
            census.add(block)
            for model in models:
                model.add(block)
        scores = [model.scores() for model in models]
        values = [each[rules.metric] for each in scores if rules.metric in each]
        if len(values) < 2:
            return Measurement(rows.rows, census.units, scores, None)
        difference = Interval(values[0] - values[1])
        if census.is_enough:
            jackknife = Jackknife()
            ours, theirs = (model.influence(census) for model in models)
            for block in blocks():
                jackknife.add(ours(block) - theirs(block))
            difference = jackknife.interval(difference.value, census.one_decision(scores))
    return Measurement(rows.rows, census.units, scores, difference)


def _measure_targets(rows: RowFile, rules: Rules) -> Measurement:
    """Measure each target on the rows that have its label. A row is one unit, for all of them."""
    targets = [_Target(rules, number) for number in range(len(rules.targets))]
    judged, labels = [targets[n] for n in rules.judged_targets], rules.about.encoding.labels
    with np.errstate(all="ignore"):
        for block, target in ((block, each) for block in rows.blocks() for each in targets):
            target.add(block)
        by_model = zip(*(each.scores for each in targets), strict=True)
        scores = [joined_scores(labels, each) for each in by_model]
        values = [each[rules.metric] for each in scores if rules.metric in each]
        if len(values) < 2:
            return Measurement(rows.rows, rows.rows, scores, None)
        difference = Interval(values[0] - values[1])
        if all(each.census.is_enough for each in judged):
            jackknife, metric = Jackknife(), rules.targets[0].metric
            for block in rows.blocks():
                ours, theirs = overall(metric, [each.without_each_row(block) for each in judged])
                jackknife.add((values[0] - ours) - (values[1] - theirs))
            one_decision = max(each.census.one_decision(each.scores) for each in judged)
            difference = jackknife.interval(difference.value, one_decision / len(judged))
    return Measurement(rows.rows, rows.rows, scores, difference)


class _Target:
    """Every model's scores of one of several targets."""

    def __init__(self, rules: Rules, number: int) -> None:
        self._rules, self._number = rules.targets[number], number
        self._models = [_ByRow(self._rules, model) for model in range(len(rules.columns))]
        self.census = _Census(self._rules)

    def add(self, block: Records) -> None:
        if len(own := self._own(block)[1]):
            self.census.add(own)
            for model in self._models:
                model.add(own)

    @cached_property
    def scores(self) -> list[dict[str, float]]:
        return [model.scores() for model in self._models]

    @cached_property
    def _influences(self) -> list[Callable[[Records], Doubles]]:
        return [model.influence(self.census) for model in self._models]

    def without_each_row(self, block: Records) -> Doubles:
        """For each model and row, the metric as it would be without that row."""
        has_label, own = self._own(block)
        found = np.repeat([[each[self._rules.metric]] for each in self.scores], len(block), axis=1)
        if len(own):
            found[:, has_label] -= [of_rows(own) for of_rows in self._influences]
        return found

    def _own(self, block: Records) -> tuple[Any, Records]:
        """Which rows have this label, and those rows as if it were the only one."""
        labels, width = block["label"][:, self._number], self._rules.about.width
        has_label, first = np.isfinite(labels), self._number * width
        own = np.zeros(np.count_nonzero(has_label), self._rules.row_type())
        own["label"], own["weight"] = labels[has_label], block["weight"][has_label]
        own["scores"] = block["scores"][has_label, :, first : first + width]
        return has_label, own


class _Census:
    """Counts the rows of each kind: of each class, or events and the others."""

    def __init__(self, rules: Rules) -> None:
        self._rules, self.units = rules, 0
        kinds = len(rules.about.classes or ()) or 2
        self._rows, self.weights, self._squared_weights = np.zeros((3, kinds))
        self.lightest = np.full(kinds, np.inf)
        self._are_identical = rules.thresholds[0] == rules.thresholds[-1]

    def add(self, block: Records) -> None:
        labels, weights, about = block["label"], block["weight"], self._rules.about
        is_event = block["upper"] < np.inf if self._rules.objective.has_bounds else labels > 0
        kinds, size = (labels if about.classes else is_event).astype(np.intp), len(self._rows)
        self.units += len(np.unique(block["group"]) if about.task == "ranking" else block)
        self._rows += np.bincount(kinds, None, size)
        self.weights += np.bincount(kinds, weights, size)
        self._squared_weights += np.bincount(kinds, weights**2, size)
        np.minimum.at(self.lightest, kinds, weights)
        self._are_identical &= np.array_equal(block["scores"][:, 0], block["scores"][:, -1])

    @property
    def is_enough(self) -> bool:
        if self._rules.about.classes:
            rarest = np.sort(self._rows)[-2]  # of the two commonest classes
        else:
            objective = self._rules.objective
            has_events = objective.has_risk_sets or objective.has_bounds
            rarest = self._rows[1] if has_events else self.units
        return self.units >= FEWEST_UNITS and bool(rarest >= FEWEST_OF_A_KIND)

    def one_decision(self, scores: list[dict[str, float]]) -> float:
        """What a typical row's decision adds to the metric, or 0 if that counts no decisions."""
        metric = self._rules.metric.partition("@")[0]
        if metric not in DECISIONS or self._are_identical:
            return 0.0
        shares = (self._squared_weights / self.weights**2)[self._rows > 0]  # 1/n, unweighted
        if metric in OF_EACH_CLASS:
            return float(np.linalg.norm(shares) / len(shares))
        if metric == "precision":  # of the flagged rows, which may be far fewer than the positive
            per_flagged = (s["precision"] / s["recall"] if s["recall"] else np.inf for s in scores)
            return float(min(shares[-1] * max(per_flagged), 1))
        if metric in OF_POSITIVES:
            return float(shares[-1])
        return float(self._squared_weights.sum() / self.weights.sum() ** 2)


class _Scoring(ABC):
    """One model's scores. It sees every block, and then gives the influences of any block."""

    def __init__(self, rules: Rules, model: int) -> None:
        self._rules, self._model = rules, model

    @classmethod
    @contextmanager
    def blocks(cls, rows: RowFile) -> Iterator[Callable[[], Iterator[Records]]]:
        yield rows.blocks

    @abstractmethod
    def add(self, block: Records) -> None: ...

    @abstractmethod
    def scores(self) -> dict[str, float]: ...

    @abstractmethod
    def influence(self, census: _Census) -> Callable[[Records], Doubles]: ...

    def _rows(self, block: Records) -> Rows:
        columns = block["scores"][:, self._model], block["label"], block["weight"]
        scores, labels, weights = (each.copy() for each in columns)  # contiguous, and aligned
        return Rows(scores, labels, weights, None)


class _ByRow(_Scoring):
    def __init__(self, rules: Rules, model: int) -> None:
        super().__init__(rules, model)
        self._scorer = Scorer(rules.about, rules.thresholds[model], rules.params)

    def add(self, block: Records) -> None:
        rows = self._rows(block)
        self._scorer.add(rows.scores, rows.labels, rows.weights)

    def scores(self) -> dict[str, float]:
        return self._scorer.scores()

    def influence(self, census: _Census) -> Callable[[Records], Doubles]:
        metric = self._rules.metric
        tally = next(each for each in self._scorer.tallies if metric in each.scores())
        of_rows = influence.of_tally(tally, metric, census.weights.sum(), census.lightest)
        return lambda block: of_rows(self._rows(block))


class _InParts(_Scoring):
    """Scores that compare rows. They are weighted means over parts that each fit in memory."""

    def __init__(self, rules: Rules, model: int) -> None:
        super().__init__(rules, model)
        self._names = score_names(rules.params)
        self._weights: list[float] = []
        self._scores: dict[str, list[float]] = defaultdict(list)

    @classmethod
    @contextmanager
    def blocks(cls, rows: RowFile) -> Iterator[Callable[[], Iterator[Records]]]:
        """Keep each group together. Without queries, each row is a group."""
        if (count := -(-rows.rows // COMPARED_AT_ONCE)) == 1:
            yield lambda: rows.blocks(rows.rows)
            return
        with rows.divided(lambda block: hash64(block["group"]) % np.uint64(count)) as parts:
            yield lambda: (next(part.blocks(part.rows)) for part in parts.values())

    def _keep(self, weight: float, scores: dict[str, float]) -> None:
        self._weights.append(weight)
        for name, score in scores.items():
            self._scores[name].append(score)

    def scores(self) -> dict[str, float]:
        means = {
            n: float(np.average(its, weights=self._weights)) for n, its in self._scores.items()
        }
        return {n: means[n] for n in self._names if math.isfinite(means.get(n, math.nan))}


class _ByQuery(_InParts):
    def add(self, block: Records) -> None:
        ranking = self._ranking(block)
        scores = {n: ranking.mean(its) for n in self._names if (its := RankingMetric.named(n))}
        self._keep(ranking.groups.weights.sum(), scores)

    def influence(self, census: _Census) -> Callable[[Records], Doubles]:
        metric, mean = RankingMetric.named(self._rules.metric), self.scores()[self._rules.metric]
        assert metric

        def of_queries(block: Records) -> Doubles:
            ranking = self._ranking(block)
            values, weights = ranking.by_group(metric), ranking.groups.weights
            return influence.on_mean(values, weights, mean, sum(self._weights))

        return of_queries

    def _ranking(self, block: Records) -> Ranking:
        rows, exponential = self._rows(block), self._rules.params.get("ndcg_exp_gain", True)
        labels, scores = rows.labels.astype(np.float32), rows.scores[:, 0]
        return Ranking.of_rows(block["group"], labels, scores, rows.weights, exponential)


class _ByBounds(_InParts):
    """The losses are exact, and concordance compares the rows within each random part."""

    def __init__(self, rules: Rules, model: int) -> None:
        super().__init__(rules, model)
        self._losses = BoundLosses(self._names, rules.own_params[model])

    def add(self, block: Records) -> None:
        rows, tally = self._rows(block), BoundConcordance()
        self._losses.add(rows)
        tally.add(rows)
        self._keep(rows.weights.sum(), tally.scores())

    def scores(self) -> dict[str, float]:
        losses = self._losses.scores().items()
        return super().scores() | {name: loss for name, loss in losses if math.isfinite(loss)}

    def influence(self, census: _Census) -> Callable[[Records], Doubles]:
        metric, weight = self._rules.metric, sum(self._weights)
        if metric != "concordance":
            of_rows = influence.of_tally(self._losses, metric, weight, census.lightest)
            return lambda block: of_rows(self._rows(block))
        within = influence.on_concordance_of_times
        return lambda block: block["weight"].sum() / weight * within(self._rows(block))

    def _rows(self, block: Records) -> Rows:
        return replace(super()._rows(block), uppers=block["upper"].copy())


class _ByRiskSet(_InParts):
    """Each part is a random sample of the rows, and its events are compared with its own rows."""

    _weight = 0.0

    def add(self, block: Records) -> None:
        rows, tally = self._rows(block), SurvivalScores()
        if (rows.labels > 0).any():
            tally.add(rows)
            scores = tally.scores()
            scores["cox-nloglik"] -= math.log(rows.weights.sum())  # `scores` adds the table's
            self._keep(rows.weights[rows.labels > 0].sum(), scores)
        self._weight += rows.weights.sum()

    def scores(self) -> dict[str, float]:
        """A risk set in the table is larger than one in a part, as the table is than the part."""
        scores = super().scores()
        if "cox-nloglik" in scores:
            scores["cox-nloglik"] += math.log(self._weight)
        return scores

    def influence(self, census: _Census) -> Callable[[Records], Doubles]:
        is_concordance = self._rules.metric == "concordance"
        within = influence.on_concordance if is_concordance else influence.on_partial_likelihood

        def of_rows(block: Records) -> Any:
            rows = self._rows(block)
            if not (share := rows.weights[rows.labels > 0].sum() / sum(self._weights)):
                return np.zeros(len(block))
            hazards = rows.scores[:, 0].astype(np.float64)
            return share * within(rows.labels.astype(np.float32), hazards, rows.weights)

        return of_rows
