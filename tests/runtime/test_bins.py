import numpy as np
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st

from gbdtlaunch.runtime.shards.layout import RowLayout
from gbdtlaunch.runtime.shards.rows import Rows
from gbdtlaunch.runtime.training.loading.bins import reference_rows
from gbdtlaunch.runtime.training.loading.summary import Summary


def summarise(table, max_bin, shards=1, order=None):
    layout = RowLayout(table.shape[1] - 1)
    summary = Summary(len(table), layout, classes=0, distinct=2 * max_bin)
    parts = np.array_split(table.astype(np.float32), shards)
    for number in order or range(shards):
        summary.add(Rows(layout, parts[number]), number, 0)
    return summary.merged()


def awkward_columns(rows, seed=0):
    random = np.random.default_rng(seed)
    normal = random.normal(size=rows)
    return np.column_stack(
        [
            normal,
            normal * 1e30,
            random.integers(-3, 4, rows) * -1.0,
            np.where(random.random(rows) < 0.97, 0, normal),
            np.minimum(normal, 0.5),
            np.where(random.random(rows) < 0.999, np.nan, normal),
            np.full(rows, np.nan),
            np.full(rows, 7),
        ]
    )


@given(st.permutations(range(5)), st.integers(0, 99))
def test_a_summary_does_not_depend_on_the_order_of_shards(order, seed):
    table = awkward_columns(3000, seed)
    first, second = summarise(table, 16, 5), summarise(table, 16, 5, order)
    assert reference_rows(first, 16).tobytes() == reference_rows(second, 16).tobytes()
    assert first.label_means.tolist() == second.label_means.tolist()


@pytest.mark.parametrize("max_bin", [2, 3, 16, 256])
def test_xgboost_cuts_exactly_at_our_points_and_they_span_each_column(max_bin):
    table = awkward_columns(100_000).astype(np.float32)
    points = reference_rows(summarise(table, max_bin), max_bin)
    starts, cuts = xgboost.QuantileDMatrix(points, max_bin=max_bin).get_quantile_cut()
    for feature, column in enumerate(table.T[1:]):
        ours = points[:, feature][~np.isnan(points[:, feature])]
        np.testing.assert_array_equal(
            cuts[starts[feature] : starts[feature + 1]][1:-1], ours[1:max_bin]
        )
        if len(ours):
            assert (ours[0], ours[-1]) == (np.nanmin(column), np.nanmax(column))


def test_bins_of_a_smooth_column_hold_about_equal_rows():
    table = np.random.default_rng(0).lognormal(size=(300_000, 2))
    rows, _ = np.histogram(table[:, 1], reference_rows(summarise(table, 32), 32)[:, 0])
    np.testing.assert_allclose(rows, len(table) / 32, rtol=0.1)
