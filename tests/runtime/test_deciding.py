"""The calibration and the threshold, beside scikit-learn and a search through every threshold."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve

from gbdtlaunch.config.options import spec_of
from gbdtlaunch.runtime.model_file.decision import Decision
from gbdtlaunch.runtime.objectives.auc import Histogram, ThresholdCurve
from gbdtlaunch.runtime.training.deciding import CannotDecide, choose_threshold, fit_calibration
from tests.support import refusal


def scored(seed, rows=3000, bias=-3.0):
    """Margins whose true log-odds are half of them plus `bias`, with labels and weights."""
    random = np.random.default_rng(seed)
    margins = random.normal(0, 3, rows).round(seed % 3 + 1)  # with more or fewer ties
    labels = random.random(rows) < 1 / (1 + np.exp(-(margins / 2 + bias)))
    return margins, labels, random.integers(1, 4, rows).astype(np.float32)


def fitted(margins, labels, weights):
    curve = ThresholdCurve.of(labels, np.exp(margins), weights)
    return fit_calibration(curve, (~labels).sum(), labels.sum())


def chosen(rule, probabilities, labels, weights, most_distinct=None):
    histogram = Histogram(most_distinct)
    histogram.add(np.array(labels, bool), np.float32(probabilities), np.float32(weights))
    return choose_threshold(Decision(), rule, histogram)


@pytest.mark.parametrize(("rows", "bias"), [(3000, -3), (200_000, -8)])
def test_the_calibration_is_a_logistic_regression_on_platts_targets(rows, bias):
    margins, labels, weights = scored(0, rows, bias)
    targets = np.where(labels, 1 - 1 / (labels.sum() + 2), 1 / ((~labels).sum() + 2))
    peer = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12).fit(
        np.tile(margins, 2)[:, None],
        np.repeat([1, 0], rows),
        np.concatenate([weights * targets, weights * (1 - targets)]),
    )
    found = fitted(margins, labels, weights)
    expected = peer.coef_.item(), peer.intercept_.item()
    assert (found.slope, found.intercept) == pytest.approx(expected, rel=1e-4)
    assert (found.slope, found.intercept) == pytest.approx((0.5, bias), rel=0.15)


def test_classes_that_separate_get_no_certainty_and_a_threshold_between_them():
    margins, labels = np.repeat([-30.0, 25.0], [98, 8]), np.arange(106) >= 98
    probabilities = fitted(margins, labels, np.ones(106)).probabilities(margins)
    assert probabilities[[0, -1]] == pytest.approx([0.01, 0.9], rel=1e-3)
    assert chosen("f1", probabilities, labels, np.ones(106)).threshold == pytest.approx(0.455)


@pytest.mark.parametrize("slope", [0, -1])
def test_a_model_that_is_no_better_than_chance_is_not_calibrated(slope):
    margins, labels, weights = scored(0)
    with pytest.raises(CannotDecide, match="higher scores"):
        fitted(slope * margins, labels, weights)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("rule", ["f1", "precision=0.3", "recall=0.8", "recall=1.0"])
def test_no_other_threshold_does_better_by_the_rule(rule, seed):
    margins, labels, weights = scored(seed)
    probabilities = np.float32(1 / (1 + np.exp(-margins)))
    precision, recall, _ = precision_recall_curve(labels, probabilities, sample_weight=weights)
    found = chosen(rule, probabilities, labels, weights)

    flagged = probabilities >= np.float32(found.threshold)
    hits = weights[flagged & labels].sum()
    ours = hits / weights[flagged].sum(), hits / weights[labels].sum()
    assert (found.precision, found.recall) == pytest.approx(ours, rel=1e-5)

    def merit(precision, recall):
        name, _, target = rule.partition("=")
        if name == "f1":
            return precision * recall / (precision + recall + 1e-30)
        bounded, free = (precision, recall) if name == "precision" else (recall, precision)
        return free * (bounded >= float(target) - 1e-7)

    assert merit(*ours) == pytest.approx(merit(precision, recall).max(), rel=1e-6)


def test_a_histogram_that_has_merged_probabilities_still_reports_what_its_threshold_gives():
    margins, labels, weights = scored(2)
    probabilities = np.float32(1 / (1 + np.exp(-margins)))
    found = chosen("recall=0.7", probabilities, labels, weights, most_distinct=64)
    flagged = probabilities >= np.float32(found.threshold)
    assert weights[flagged & labels].sum() / weights[labels].sum() == pytest.approx(found.recall)
    assert found.recall >= 0.7


def test_a_threshold_parts_neighbouring_floats():
    low = np.float32(0.3)
    high = np.nextafter(low, np.float32(1))
    assert np.float32(chosen("f1", [low, high], [0, 1], [1, 1]).threshold) == high


def test_a_precision_that_no_threshold_reaches_fails_with_the_highest():
    with pytest.raises(CannotDecide, match=r"the highest is 0\.5"):
        chosen("precision=0.9", [0.1, 0.2, 0.9], [0, 1, 0], [1, 1, 1])


def test_the_option_is_a_probability_or_a_rule():
    def read(value):
        return spec_of({"model": {"threshold": value}}).model.threshold

    assert list(map(read, ["0.2", 1, "F1", "recall = .80"])) == [0.2, 1.0, "f1", "recall=0.8"]
    for bad in ("", "nan", 1.5, -0.1, True, "f1=1", "recall", "recall=0", "precision=90", "a=b=1"):
        assert "precision=0.9" in str(refusal(read, bad))
