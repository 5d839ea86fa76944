"""Bin edges and the starting score follow the weights."""

import numpy as np
import polars as pl
import pytest
import xgboost

from gbdtlaunch import shard, train
from gbdtlaunch.runtime.shards.layout import RowLayout
from gbdtlaunch.runtime.shards.rows import Rows
from gbdtlaunch.runtime.training.loading.bins import reference_rows
from gbdtlaunch.runtime.training.loading.summary import Summary
from tests.support import predict


def skewed(rows):
    """Nearly all the weight lies in the top percent of the first feature."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 2)).astype(np.float32)
    weights = np.exp(4 * np.minimum(x[:, 0], 3) + random.normal(size=rows)).astype(np.float32)
    labels = 2 * np.sin(12 * x[:, 0]) + random.normal(scale=0.3, size=rows)
    return labels.astype(np.float32), weights, x


def frame(labels, weights, x):
    return pl.DataFrame({"label": labels, "w": weights, "a": x[:, 0], "b": x[:, 1]})


def edges(table, shards=1, grouped=False):
    """Of the first feature, for 32 bins."""
    layout = RowLayout(table.shape[1] - 2 - grouped, has_weight=True, has_group=grouped)
    summary = Summary(len(table), layout, 0, 64, weighted=True)
    for number, part in enumerate(np.array_split(table.astype(np.float32), shards)):
        summary.add(Rows(layout, part), number, 0)
    points = reference_rows(summary.merged(), 32)[:, 0]
    return points[~np.isnan(points)]


def shares(table, points):
    return np.histogram(table[:, 2], points, weights=table[:, 1])[0] / table[:, 1].sum()


@pytest.mark.slow
def test_the_weighted_loss_is_near_plain_xgboosts_whatever_the_shards_and_instances():
    labels, weights, x = skewed(100_000)
    params = {"max_bin": 64, "max_depth": 4}
    matrix = xgboost.DMatrix(x, labels, weight=weights)
    plain = xgboost.train(params | {"nthread": 1}, matrix, 20).predict(matrix)

    def trained(shards, instances):
        dataset = shard(frame(labels, weights, x), weight="w", shards=shards)
        return predict(train(dataset, instances=instances, rounds=20, params=params), x)

    def rmse(predictions):
        return np.sqrt(np.average((predictions - labels) ** 2, weights=weights))

    ours = trained(shards=2, instances=1)
    assert rmse(ours) < 1.1 * rmse(plain)
    np.testing.assert_allclose(trained(shards=3, instances=3), ours, atol=1e-5)


@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
def test_bins_hold_about_equal_weight(scale):
    table = np.column_stack(skewed(300_000)) * [1, scale, 1, 1]
    np.testing.assert_allclose(shares(table, edges(table, 7)), 1 / 32, rtol=0.25)


def test_edges_depend_on_neither_order_nor_shards_nor_the_numbers_of_groups():
    random = np.random.default_rng(0)
    table = np.column_stack(skewed(150_000))
    table[:, 1] **= 0.5  # so that no one row fills much of a bin
    table = table[random.integers(len(table), size=200_000)]  # some rows repeat

    def grouped():
        return np.insert(random.permutation(table), 2, random.integers(999, size=len(table)), 1)

    points = edges(grouped(), 1, grouped=True)
    assert points.tolist() == edges(grouped(), 13, grouped=True).tolist()
    np.testing.assert_allclose(shares(table, points), 1 / 32, rtol=0.25)


@pytest.mark.parametrize("seed", range(4))
def test_one_much_repeated_row_does_not_take_the_bins_of_the_others(seed):
    random = np.random.default_rng(seed)
    x = random.uniform(size=150_000)
    others = np.column_stack([x, np.where(x > 0.9, 100, 1), x])
    table = np.vstack([others, np.tile([seed, 0.5, 0.5], (300_000, 1))])
    assert (edges(table, 5) > 0.9).sum() >= 26


def test_rows_of_zero_weight_get_no_bins_that_others_need():
    x = np.linspace(0, 1, 100_000)
    table = np.column_stack([x, x > 0.99, x])
    np.testing.assert_allclose(shares(table, edges(table, 3)), 1 / 32, rtol=0.1)


def test_a_column_without_any_weight_is_still_cut():
    x = np.linspace(0, 1, 1000)
    points = edges(np.column_stack([x, 0 * x, x]))
    assert (len(points), points[0], points[-1]) == (33, 0, 1)


def test_the_starting_score_is_a_weighted_quantile():
    labels = np.arange(1000.0)
    table = frame(labels, 1.0 * (labels >= 900), np.zeros((1000, 2)))
    params = {"objective": "reg:absoluteerror", "eta": 1e-6}
    run = train(shard(table, weight="w", task="regression"), rounds=1, params=params)
    assert predict(run, [[0, 0]])[0] == pytest.approx(950, abs=1)
