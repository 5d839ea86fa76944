"""Scores equal scikit-learn's, however the rows are divided."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from gbdtlaunch.data.preprocess.schema import Column
from gbdtlaunch.models.evaluation.metrics import Scorer
from gbdtlaunch.runtime.objectives.auc import Histogram
from gbdtlaunch.runtime.objectives.objective import DEFAULT_OBJECTIVES
from tests.models.test_rows import describe

ROWS = 3000
WEIGHTS = {"unweighted": None, "weighted": np.random.default_rng(1).integers(4, size=ROWS) / 3}
weighted = pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)


def scorer_of(task, classes=0, objective="", **options):
    about = replace(describe(Column("x")), classes=list(range(classes)) or None)
    objective = objective or DEFAULT_OBJECTIVES[task]
    return Scorer(replace(about, task=task, objective=objective), **options)


def scored(task, scores, labels, weights=None, tasks=3, **options):
    """In batches of 250 rows, by several tasks."""
    whole, *parts = (scorer_of(task, **options) for _ in range(1 + tasks))
    for number, start in enumerate(range(0, len(labels), 250)):
        rows = slice(start, start + 250)
        its_weights = None if weights is None else weights[rows]
        parts[number % tasks].add(scores[rows], labels[rows].astype(float), its_weights)
    for part in parts:
        whole.merge(part)
    return whole.scores()


def classified(classes, decimals):
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=ROWS)
    margins = (random.normal(size=(ROWS, classes)) + np.eye(classes)[labels]).round(decimals)
    return softmax(margins, axis=1).astype(np.float32), labels


@weighted
@pytest.mark.parametrize("threshold", [None, 0.3])
def test_two_classes_with_tied_probabilities(weights, threshold):
    scores, labels = classified(2, decimals=1)
    chosen = scores.argmax(axis=1) if threshold is None else scores[:, 1] >= threshold
    expected = {
        name: measure(labels, answers, sample_weight=weights)
        for name, measure, answers in [
            ("accuracy", metrics.accuracy_score, chosen),
            ("logloss", metrics.log_loss, scores),
            ("auc", metrics.roc_auc_score, scores[:, 1]),
            ("average_precision", metrics.average_precision_score, scores[:, 1]),
            ("precision", metrics.precision_score, chosen),
            ("recall", metrics.recall_score, chosen),
            ("f1", metrics.f1_score, chosen),
        ]
    }
    found = scored("binary", scores, labels, weights, classes=2, threshold=threshold)
    assert found == pytest.approx(expected, rel=1e-6)


@weighted
def test_several_classes(weights):
    scores, labels = classified(4, decimals=9)
    chosen, options = scores.argmax(axis=1), {"sample_weight": weights}
    expected = {
        "accuracy": metrics.accuracy_score(labels, chosen, **options),
        "logloss": metrics.log_loss(labels, scores, **options),
        "mlogloss": metrics.log_loss(labels, scores, **options),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, chosen, **options),
        "f1_macro": metrics.f1_score(labels, chosen, average="macro", **options),
    }
    assert scored("multiclass", scores, labels, weights, classes=4) == pytest.approx(expected)


@weighted
@pytest.mark.parametrize("level", [0, 10**7])
def test_counts_also_far_from_zero(weights, level):
    random = np.random.default_rng(0)
    rates = np.sort(random.uniform(0.1, 30, ROWS))
    labels, scores = level + random.poisson(rates), (level + rates).astype(np.float32)
    measures = {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
        "poisson_deviance": metrics.mean_poisson_deviance,
    }
    expected = {
        name: measure(labels.astype(float), scores.astype(float), sample_weight=weights)
        for name, measure in measures.items()
    }
    found = scored("regression", scores[:, None], labels, weights, objective="count:poisson")
    del found["poisson-nloglik"]  # which is XGBoost's, and not scikit-learn's
    assert found == pytest.approx(expected, rel=1e-9, abs=1e-9)


@weighted
def test_several_quantiles(weights):
    labels, scores = np.random.default_rng(0).normal(size=ROWS), np.tile([-1, 2], (ROWS, 1))
    losses = [
        metrics.mean_pinball_loss(labels, column, alpha=alpha, sample_weight=weights)
        for alpha, column in zip([0.1, 0.8], scores.T, strict=True)
    ]
    options = {"objective": "reg:quantileerror", "params": {"quantile_alpha": [0.1, 0.8]}}
    low, high = (np.average(labels <= bound, weights=weights) for bound in (-1, 2))
    expected = {"coverage_0.1": low, "coverage_0.8": high, "interval_coverage": high - low}
    expected |= dict.fromkeys(("pinball", "quantile"), np.mean(losses))
    assert scored("regression", scores, labels, weights, **options) == pytest.approx(expected)


def test_a_quantile_that_is_a_label_covers_it():
    options = {"objective": "reg:quantileerror", "params": {"quantile_alpha": [0.5]}}
    labels = np.array([0.7, 0.7, 0.7, 5])  # whose 32-bit float is a little lower
    found = scored("regression", np.full((4, 1), 0.7, np.float32), labels, **options)
    assert found["coverage"] == 0.75


@weighted
@pytest.mark.parametrize("power", [1, 1.2, 1.9, 2])
def test_the_deviance_has_the_power_of_the_model(weights, power):
    random = np.random.default_rng(0)
    labels = random.gamma(2, size=ROWS) * ((power == 2) | (random.random(ROWS) < 0.4))
    scores = random.uniform(0.2, 3, (ROWS, 1)).astype(np.float32)
    family = "gamma" if power == 2 else "tweedie"
    options = {"objective": f"reg:{family}", "params": {"tweedie_variance_power": power}}
    expected = metrics.mean_tweedie_deviance(
        labels, scores.astype(float), power=power, sample_weight=weights
    )
    found = scored("regression", scores, labels, weights, **options)
    assert found[f"{family}_deviance"] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_concordance_counts_every_pair_whose_order_is_known(seed):
    random = np.random.default_rng(seed)
    times, is_event = random.integers(1, 30, 600), random.random(600) < 0.6
    hazards = np.exp((random.normal(size=600) - times / 10).round(seed % 3)).astype(np.float32)
    weights = random.integers(3, size=600) / 2
    pairs = np.outer(weights * is_event, weights) * (times[:, None] < times)
    expected = np.average((1 + np.sign(hazards[:, None] - hazards)) / 2, weights=pairs)
    labels = np.where(is_event, times, -times)
    found = scored("regression", hazards[:, None], labels, weights, objective="survival:cox")
    assert list(found) == ["concordance", "cox-nloglik"]
    assert found["concordance"] == pytest.approx(expected)


def test_rows_without_a_group_are_counted_and_form_none():
    scorer, groups = scorer_of("ranking"), np.array(["a", None, "a", None], object)
    scorer.add(np.array([[2], [2], [1], [1]], np.float32), np.array([1.0, 0, 0, 1]), None, groups)
    assert (scorer.scores(), scorer.unscored) == ({"ndcg": 1}, 2)


def test_a_group_counts_by_its_weight():
    scorer, groups = scorer_of("ranking"), np.array(["a", "a", "b", "b"], object)
    scores = np.array([[2], [1], [2], [1]], np.float32)
    scorer.add(scores, np.array([1.0, 0, 0, 1]), np.array([3.0, 3, 1, 1]), groups)
    assert scorer.scores() == pytest.approx({"ndcg": (3 + 1 / np.log2(3)) / 4})


def test_the_auc_of_many_probabilities_takes_bounded_memory_and_no_division_shows(monkeypatch):
    monkeypatch.setattr("gbdtlaunch.runtime.objectives.auc.MOST_DISTINCT", 200)
    scores, labels = classified(2, decimals=9)
    one, five = (scored("binary", scores, labels, tasks=n, classes=2) for n in (1, 5))
    assert one == five
    assert one["auc"] == pytest.approx(metrics.roc_auc_score(labels, scores[:, 1]), abs=1e-3)
    histogram = Histogram()
    histogram.add(labels == 1, scores[:, 1], np.ones(ROWS))
    assert sum(map(len, histogram.keys)) <= 2 * 200


def test_what_the_rows_leave_undefined_is_left_out():
    scores = np.array([[0.2, 0.8], [0.4, 0.6], [0.9, 0.1]], np.float32)
    assert "auc" not in scored("binary", scores, np.ones(3), classes=2)
    assert "r2" not in scored("regression", scores[:, :1], np.full(3, 0.1))
    assert scored("regression", scores[:, :1], -np.ones(3), objective="survival:cox") == {}
    scorer = scorer_of("binary", classes=2)
    scorer.add(scores, np.array([np.nan, 1, 1]), np.array([1, np.nan, -1]))
    assert (scorer.scores(), scorer.unscored) == ({}, 3)
