"""The interval's arithmetic, on scored rows that no model had to be trained for."""

import tracemalloc

import numpy as np
import pytest

from experiments.interval_coverage import Case, coverage, measured, scored_rows
from gbdtlaunch.models.comparison import measuring, row_file
from gbdtlaunch.models.comparison.interval import Jackknife


def scored(population, metric, rows=40, weighted=False):
    return scored_rows(Case(population, metric, rows, weighted), rows, np.random.default_rng(1))


@pytest.fixture
def influences(monkeypatch):
    found, add = [], Jackknife.add
    monkeypatch.setattr(Jackknife, "add", lambda self, more: (found.extend(more), add(self, more)))
    return found


@pytest.mark.parametrize(
    ("population", "metric", "weighted"),
    [
        *(("normal", metric, True) for metric in ("rmse", "mae", "r2")),
        ("quantiles", "pinball", True),
        *(("balanced", metric, True) for metric in ("logloss", "accuracy", "precision", "f1")),
        *(("balanced", metric, False) for metric in ("auc", "aucpr", "average_precision")),
        *(("classes", metric, True) for metric in ("merror", "f1_macro", "balanced_accuracy")),
        ("classes", "aucpr", False),
        ("queries", "ndcg@5", True),
        ("survival", "concordance", True),
    ],
)
def test_an_influence_is_what_leaving_its_unit_out_changes(
    population, metric, weighted, influences
):
    rules, records = scored(population, metric, 250 if population == "queries" else 30, weighted)
    records["scores"] = records["scores"].round(1) + 0.01  # so that some are tied
    if population == "survival":
        records["label"] = (records["label"] * 4).round()
    whole, found = measured(rules, records).difference.value, influences.copy()
    groups = np.unique(records["group"])
    without = [
        measured(rules, records[records["group"] != each]).difference.value for each in groups
    ]
    assert np.any(found)
    assert found == pytest.approx(whole - np.array(without), abs=1e-9)


@pytest.mark.parametrize(
    ("population", "metric"),
    [("balanced", "auc"), ("balanced", "aucpr"), ("classes", "auc"), ("survival", "cox-nloglik")],
)
def test_the_other_influences_are_near_that(population, metric, influences):
    rules, records = scored(population, metric, 400, weighted=True)
    whole, found = measured(rules, records).difference.value, np.array(influences[:25])
    exact = [whole - measured(rules, np.delete(records, n)).difference.value for n in range(25)]
    assert np.linalg.norm(found - exact) < 0.15 * np.linalg.norm(exact)


@pytest.mark.parametrize(
    "case",
    [
        Case("normal", "rmse", 60, weighted=True),
        Case("balanced", "auc", 100),
        pytest.param(Case("rare", "aucpr", 2000), marks=pytest.mark.slow),
        Case("queries", "ndcg@5", 30),
    ],
    ids=lambda case: case.metric,
)
def test_the_interval_covers_the_truth_about_19_times_in_20(case):
    given, below, above = coverage(case, tables=200, rows=200_000)
    assert given == 200
    assert 2 <= below + above <= 17


def test_too_few_rows_or_positives_give_no_interval():
    assert measured(*scored("normal", "rmse", 19)).difference.low is None
    rules, records = scored("balanced", "logloss", 500)
    records["label"] = np.arange(500) < 4
    assert measured(rules, records).difference.low is None


def test_agreeing_on_a_few_decisions_does_not_prove_models_equal():
    rules, records = scored("balanced", "accuracy", 50)
    records["scores"][:, 1] = records["scores"][:, 0]
    assert measured(rules, records).difference.high == 0  # one and the same model
    records["scores"][:, 1] = records["scores"][:, 0].round()
    found = measured(rules, records).difference
    assert found.value == 0
    assert found.low < -0.05 < 0.05 < found.high


@pytest.mark.parametrize(
    ("population", "metric", "error"),
    [
        ("balanced", "aucpr", 1e-9),
        ("normal", "r2", 1e-9),
        ("queries", "ndcg", 1e-9),
        ("survival", "concordance", 0.05),
        ("survival", "cox-nloglik", 0.05),
        ("censored", "concordance", 0.05),
    ],
)
def test_small_blocks_give_the_same_result(population, metric, error, monkeypatch):
    rules, records = scored(population, metric, 8000, weighted=True)
    whole = measured(rules, records)
    monkeypatch.setattr(row_file, "BLOCK_ROWS", 777)
    monkeypatch.setattr(measuring, "COMPARED_AT_ONCE", 2000)
    in_blocks = measured(rules, records)
    assert in_blocks.units == whole.units
    assert in_blocks.scores[0] == pytest.approx(whole.scores[0], rel=error / 10)
    assert vars(in_blocks.difference) == pytest.approx(vars(whole.difference), rel=error)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("population", "metric"), [("queries", "ndcg"), ("survival", "concordance")]
)
def test_scores_that_compare_rows_take_flat_memory(population, metric, monkeypatch, tmp_path):
    monkeypatch.setattr(row_file, "BLOCK_ROWS", 4000)
    monkeypatch.setattr(measuring, "COMPARED_AT_ONCE", 4000)
    measured(*scored(population, metric, 300))  # so that imports are not counted
    peaks = []
    for size in (8000, 48_000):
        rules, records = scored(population, metric, size)
        (rows := row_file.RowFile(tmp_path, records.dtype)).append(records)
        tracemalloc.start()
        measuring.measure(rows, rules)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
