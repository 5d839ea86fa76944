"""The plots and tables of the validation rows, chosen by the task."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..common.plotting import Plot
from ..common.text import UNKNOWN, count
from ..data.preprocess.bounds import count_censoring, describe_censoring
from ..models.evaluation.metrics import Scorer
from ..models.predicting.predictor import Predictor
from ..runtime.objectives.auc import ThresholdCurve
from ..runtime.objectives.ranking_metrics import Ranking, RankingMetric
from . import curves, plots
from .calibration import before_and_after
from .censored import observed_and_predicted
from .curves import Floats
from .validation import ScoredRows

_RECALLS = (0.1, 0.25, 0.5, 0.75, 0.9, 0.99)


@dataclass
class Evaluation:
    plots: dict[str, Plot] = field(default_factory=dict)
    tables: dict[str, list[list[str]]] = field(default_factory=dict)  # by title, heading first
    notes: list[str] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)  # as `predict` gives them
    captions: dict[str, str] = field(default_factory=dict)  # of plots that `CAPTIONS` does not name


def evaluate(rows: ScoredRows, predictor: Predictor) -> Evaluation:
    if not len(rows.labels):
        return Evaluation(notes=["No validation row with a weight was read, so none is plotted."])
    if not np.isfinite(rows.scores).all():
        return Evaluation(notes=["Some predictions are not finite numbers, so none is plotted."])
    about, objective = predictor.about, predictor.objective
    scorer = Scorer(about, predictor.decision.threshold, params=predictor.params)
    scorer.add(rows.scores, rows.labels, rows.weights, rows.groups, rows.uppers)
    scores = scorer.scores()
    if about.classes:
        found = _classification(rows, list(map(str, about.classes)), predictor)
    elif objective.task == "ranking":
        found = _ranking(rows, predictor.params)
    elif objective.has_bounds:
        found = _censored(rows, predictor.params)
    elif objective.has_risk_sets:
        found = _survival(rows)
    else:
        found = _regression(rows, predictor, scores)
    found.scores = scores
    return found


def _classification(rows: ScoredRows, names: Sequence[str], predictor: Predictor) -> Evaluation:
    found = _binary(rows, names[1], predictor) if len(names) == 2 else _multiclass(rows)
    matrix = curves.confusion(rows.labels, rows.scores, rows.weights, predictor.decision.threshold)
    found.plots["confusion"] = plots.confusion(matrix, names)
    found.tables["Classes, most missed first"] = _class_table(matrix, names, rows.labels)
    return found


def _binary(rows: ScoredRows, positive: str, predictor: Predictor) -> Evaluation:
    chances, is_positive = rows.scores[:, 1], rows.labels == 1
    curve = ThresholdCurve.of(is_positive, chances, rows.weights)
    if not curve.has_both_classes:
        return Evaluation(notes=["The validation rows are of one class, so there is no ROC curve."])
    found = Evaluation(notes=[f"The positive class is {positive!r}."])
    found.plots = {"roc": plots.roc(curve), "precision_recall": plots.precision_recall(curve)}
    if predictor.objective.estimates_label:
        found.plots["calibration"] = plots.calibration(
            chances, rows.labels, rows.weights, "predicted probability", "share that is positive"
        )
        found.tables["Thresholds"] = _threshold_table(curve)
    if rows.margins is not None:
        found.plots["calibration"], found.tables["Calibration"] = before_and_after(rows)
        found.notes.append("The calibration was fitted to them, which flatters it slightly.")
    if (threshold := predictor.decision.threshold) is not None:
        chosen = ", which was chosen on them" if predictor.decision.rule else ""
        found.notes.append(f"Classes are predicted at a threshold of {threshold:.7g}{chosen}.")
    return found


def _multiclass(rows: ScoredRows) -> Evaluation:
    is_right = (rows.scores.argmax(axis=1) == rows.labels).astype(float)
    names = "probability of the predicted class", "share that is right"
    plot = plots.calibration(rows.scores.max(axis=1), is_right, rows.weights, *names)
    return Evaluation({"calibration": plot})


def _regression(rows: ScoredRows, predictor: Predictor, scores: Mapping[str, float]) -> Evaluation:
    if not (levels := predictor.levels):
        return Evaluation(plots.regression(rows.labels, rows.scores[:, 0], rows.weights))
    middle = int(np.abs(np.subtract(levels, 0.5)).argmin())
    found = plots.regression(rows.labels, rows.scores[:, middle], rows.weights)
    note = f"The residuals are those of {predictor.objective.loss} {levels[middle]:g}."
    if not predictor.objective.quantiles(predictor.params):  # so they are expectiles
        shares = curves.overshoot_shares(rows.labels, rows.scores, rows.weights)
        return Evaluation({"expectiles": plots.expectiles(levels, shares)} | found, notes=[note])
    below = [value for name, value in scores.items() if name.startswith("coverage")]
    return Evaluation({"coverage": plots.coverage(levels, below)} | found, notes=[note])


def _survival(rows: ScoredRows) -> Evaluation:
    plot = plots.survival(rows.labels, rows.scores[:, 0], rows.weights)
    note = f"They have {count(int((rows.labels > 0).sum()), 'event')}, and the others are censored."
    return Evaluation({"survival": plot}, notes=[note])


def _censored(rows: ScoredRows, params: Mapping[str, Any]) -> Evaluation:
    assert rows.uppers is not None
    plot = observed_and_predicted(rows.labels, rows.uppers, rows.scores[:, 0], rows.weights, params)
    note = f"Their times are: {describe_censoring(count_censoring(rows.labels, rows.uppers))}."
    return Evaluation({"times": plot}, notes=[note])


def _ranking(rows: ScoredRows, params: Mapping[str, Any]) -> Evaluation:
    is_exponential = params.get("ndcg_exp_gain", True)
    ranked = Ranking.of_rows(
        rows.groups, rows.labels, rows.scores[:, 0], rows.weights, is_exponential
    )
    # If there are several metrics, early stopping watches the last.
    *_, name = "ndcg", *(n for n in params.get("eval_metric", []) if n.startswith("ndcg"))
    ndcg = RankingMetric.named(name)
    assert ndcg
    note = (
        f"They make {count(len(ranked.groups.sizes), 'group')}. In NDCG, the gain of a grade is "
        f"{'2 to its power, less 1' if is_exponential else 'the grade itself'}, and a group with "
        f"nothing relevant scores {ndcg.if_nothing_relevant:g}."
    )
    return Evaluation(plots.ranking(ranked, ndcg, name), notes=[note])


def _threshold_table(curve: ThresholdCurve) -> list[list[str]]:
    """A table of thresholds for `predict --threshold`, one for each target recall."""
    table = [["Threshold", "Recall", "Precision", "Rows flagged"]]
    exact = curve.thresholds[np.searchsorted(curve.recall, _RECALLS)]
    for threshold in dict.fromkeys(map(_rounded_down, exact.tolist())):
        cut = np.count_nonzero(curve.thresholds >= np.float32(threshold)) - 1
        shares = curve.recall[cut], curve.precision[cut], curve.flagged[cut]
        table.append([threshold, *map(_percent, shares)])
    return table


def _rounded_down(probability: float) -> str:
    """Round down, keeping three digits of the distance from the nearer of 0 and 1."""
    nearer = max(min(probability, 1 - probability), 1e-7)
    digits = 2 - math.floor(math.log10(nearer))
    return f"{math.floor(probability * 10**digits) / 10**digits:.{digits}f}"


def _class_table(matrix: Floats, names: Sequence[str], labels: Floats) -> list[list[str]]:
    rows, right = np.bincount(labels.astype(np.intp), minlength=len(names)), matrix.diagonal()
    with np.errstate(invalid="ignore"):
        recall, precision = right / matrix.sum(axis=1), right / matrix.sum(axis=0)
    wrong = matrix - np.diag(right)
    table = [["Class", "#", "Rows", "Recall", "Precision", "Most often taken for"]]
    for n in np.argsort(-wrong.sum(axis=1), kind="stable").tolist():
        taken_for = names[wrong[n].argmax()] if wrong[n].any() else UNKNOWN
        shares = _percent(recall[n]), _percent(precision[n])
        table.append([names[n], str(n), f"{rows[n]:,}", *shares, taken_for])
    plot_shows_all = len(names) <= plots.MOST_CLASSES
    return [row[:-1] for row in table] if plot_shows_all else table


def _percent(share: float) -> str:
    return UNKNOWN if np.isnan(share) else f"{share:.1%}"
