"""Which validation rows are read, and what is drawn of them. No worker is started."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xgboost

import gbdtlaunch
from gbdtlaunch.jobs.training.params import TrainParams
from gbdtlaunch.models.metadata import attributes
from gbdtlaunch.models.predicting.predictor import Predictor
from gbdtlaunch.reports import validation
from gbdtlaunch.reports.evaluation import evaluate
from gbdtlaunch.reports.validation import score_validation
from tests.support import refusal

ROWS = 4000
NUMBERS = np.arange(ROWS)
X = np.random.default_rng(0).random(ROWS).astype(np.float32)


def prepared(columns, params, **options):
    """A Dataset that validates on all of the table, and a small model that fits its schema."""
    table = pl.DataFrame(columns | {"x": X})
    table.write_parquet("validation.parquet")
    dataset = gbdtlaunch.shard(table, validation="validation.parquet", shards=4, **options)
    booster = xgboost.train(params, xgboost.DMatrix(X[:, None], X > 0.5), 2)
    training = TrainParams(params, rounds=2, early_stopping_rounds=None, threads=None)
    booster.set_attr(**attributes(dataset.manifest, "run", training, is_search=False))
    return dataset, Predictor(booster)


def evaluated(columns, params, **options):
    dataset, predictor = prepared(columns, params, **options)
    return evaluate(score_validation(dataset, predictor), predictor)


@pytest.mark.parametrize("format", ["csv", "binary"])
def test_a_sample_is_bounded_and_spread_over_a_sorted_table(format, monkeypatch):
    options = {"task": "regression", "order": "keep", "shard_format": format}
    dataset, predictor = prepared(
        {"label": NUMBERS + 1000}, {"objective": "reg:squarederror"}, **options
    )
    whole = score_validation(dataset, predictor)
    assert not whole.is_sample
    np.testing.assert_array_equal(whole.labels, NUMBERS + 1000)

    monkeypatch.setattr(validation, "MOST_ROWS", 1000)
    rows = score_validation(dataset, predictor)
    assert rows.is_sample
    assert 900 < len(set(rows.labels)) == len(rows.labels) <= 1000
    assert np.ptp(np.histogram(rows.labels, 4, (1000, 1000 + ROWS))[0]) < 25
    np.testing.assert_array_equal(rows.scores, whole.scores[rows.labels.astype(int) - 1000])


def test_a_sample_for_ranking_has_only_whole_groups(monkeypatch):
    columns = {"label": NUMBERS % 3, "query": NUMBERS // 5}
    dataset, predictor = prepared(columns, {"objective": "rank:ndcg"}, group="query")
    monkeypatch.setattr(validation, "MOST_ROWS", 2000)
    rows = score_validation(dataset, predictor)
    assert 1000 < len(rows.labels) < 2000
    assert set(np.unique(rows.groups, return_counts=True)[1]) == {5}


@pytest.mark.parametrize("damage", [b"", b"1", b"?"], ids=["shorter", "changed", "no number"])
def test_a_damaged_shard_is_named(damage):
    dataset, predictor = prepared({"label": X}, {"objective": "reg:squarederror"})
    shard = Path(dataset.uri(dataset.manifest.validation[2]))
    shard.write_bytes(damage + shard.read_bytes()[1:])
    assert refusal(score_validation, dataset, predictor).place == str(shard)


def test_a_listed_threshold_flags_the_rows_that_the_table_says():
    columns = {"label": X + NUMBERS % 2 / 2 > 0.7, "w": NUMBERS % 3}
    dataset, predictor = prepared(columns, {"objective": "binary:logistic"}, weight="w")
    rows = score_validation(dataset, predictor)
    assert len(rows.labels) == np.count_nonzero(NUMBERS % 3)
    _, *table = evaluate(rows, predictor).tables["Thresholds"]
    assert table
    for threshold, _, precision, flagged in table:
        chosen = rows.scores[:, 1] >= np.float32(threshold)
        assert flagged == f"{np.average(chosen, weights=rows.weights):.1%}"
        assert precision == f"{np.average(rows.labels, weights=rows.weights * chosen):.1%}"


@pytest.mark.filterwarnings("error:Glyph")
@pytest.mark.parametrize(("name", "tick"), [("$\\x{}$", "\\$\\x"), ("猫{}", "#")])
def test_many_classes_are_listed_and_the_most_confused_are_drawn(name, tick):
    labels = [name.format(number % 40) for number in NUMBERS]
    found = evaluated({"label": labels}, {"objective": "multi:softprob", "num_class": 40})
    heading, *classes = found.tables["Classes, most missed first"]
    assert heading[-1] == "Most often taken for"
    assert {row[0] for row in classes} == set(labels)
    assert found.plots["confusion"].png()
    ticks = found.plots["confusion"].axes[0].get_xticklabels()
    assert [each.get_text().startswith(tick) for each in ticks] == [True] * 12


@pytest.mark.parametrize(
    ("params", "plots"),
    [
        ({"objective": "binary:hinge"}, ["roc", "precision_recall", "confusion"]),
        ({"objective": "survival:cox"}, ["survival"]),
        (
            {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.5, 0.9]},
            ["coverage", "predicted", "residuals", "errors"],
        ),
    ],
)
def test_the_plots_suit_the_objective(params, plots):
    labels = X > 0.4 if params["objective"].startswith("binary") else X + 1
    assert list(evaluated({"label": labels}, params).plots) == plots
