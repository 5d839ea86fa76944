"""The numbers behind the validation plots, against scikit-learn's."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from gbdtlaunch.reports import curves
from gbdtlaunch.reports.summary import overfitting
from gbdtlaunch.runtime.objectives.auc import ThresholdCurve

RANDOM = np.random.default_rng(0)
SCORES = RANDOM.random(500).round(2)  # with many ties
LABELS = RANDOM.random(500) < SCORES
WEIGHTS = RANDOM.random(500) + 0.1


def test_the_areas_count_ties_and_weights_as_scikit_learn_does():
    curve = ThresholdCurve.of(LABELS, SCORES, WEIGHTS)
    assert curve.auc == pytest.approx(metrics.roc_auc_score(LABELS, SCORES, sample_weight=WEIGHTS))
    expected = metrics.average_precision_score(LABELS, SCORES, sample_weight=WEIGHTS)
    assert curve.average_precision == pytest.approx(expected)


def test_a_weight_counts_as_copies_of_the_row_in_a_bin():
    copies, labels = np.arange(500) % 3 + 1, LABELS.astype(float)
    weighted = curves.binned_means(SCORES, labels, copies.astype(float), 10)
    copied = curves.binned_means(
        SCORES.repeat(copies), labels.repeat(copies), np.ones(copies.sum()), 10
    )
    assert len(weighted[0]) == 10
    np.testing.assert_allclose(weighted, copied)


def test_confusion_is_weighted():
    labels, scores = np.arange(500) % 4, np.random.default_rng(1).random((500, 4))
    expected = metrics.confusion_matrix(labels, scores.argmax(axis=1), sample_weight=WEIGHTS)
    np.testing.assert_allclose(curves.confusion(labels, scores, WEIGHTS), expected)


def test_the_survival_curve_is_scipys_and_a_weight_counts_as_copies():
    times, copies = np.ceil(20 * SCORES + 0.5), np.arange(500) % 3 + 1
    found = curves.kaplan_meier(np.where(LABELS, times, -times), copies.astype(float))
    copied = stats.CensoredData.right_censored(times.repeat(copies), ~LABELS.repeat(copies))
    np.testing.assert_allclose(found[1], stats.ecdf(copied).sf.evaluate(found[0]), atol=1e-12)


def test_overfitting_is_named_only_for_a_validation_score_that_got_clearly_worse():
    assert "round 2, with 0.30000" in overfitting("validation-logloss", [0.5, 0.3, None, 0.4])
    assert "round 1," in overfitting("validation-auc", [0.9, 0.8])
    assert not overfitting("validation-logloss", [0.5, 0.3, 0.301])
    assert not overfitting("train-logloss", [0.3, 0.5])
