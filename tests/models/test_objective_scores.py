"""Quantiles stay in order on every path, and training reports what `predict` finds."""

import numpy as np
import polars as pl
import pytest

import gbdtlaunch
from tests.support import predict

QUANTILES = {"objective": "reg:quantileerror", "quantile_alpha": [0.4, 0.5, 0.6]}


def noisy(rows=300, seed=0):
    a, b, noise = np.random.default_rng(seed).normal(size=(3, rows)).round(2)
    return pl.DataFrame({"y": a + noise, "a": a, "b": b})


@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param({"experts": 2}, marks=pytest.mark.slow),
        pytest.param({"experts": 2, "gate": "uniform"}, marks=pytest.mark.slow),
        pytest.param({"instances": 2}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_quantiles_never_cross(options):
    held = noisy(seed=1)
    run = gbdtlaunch.train(noisy(), validation=held, rounds=15, params=QUANTILES, **options)
    margins = predict(run, held["a", "b"].to_numpy(), output_margin=True)
    assert (np.diff(margins) < 0).any()  # or this would test nothing
    model = gbdtlaunch.load(run)
    for table in (held, held.to_dicts()):
        result = model.predict(table, contributions=True)
        columns = result.to_polars().to_numpy()
        np.testing.assert_allclose(columns[:, :3], np.sort(margins), atol=1e-6)
        sums = columns[:, 3:].reshape(len(held), 3, -1).sum(axis=2)
        np.testing.assert_allclose(sums, columns[:, :3], atol=1e-4)
        assert result.scores["quantile"] == pytest.approx(run.metrics["validation-quantile"], 1e-5)


@pytest.mark.parametrize("classes", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_areas_are_those_of_all_rows_when_workers_hold_unlike_rows(classes):
    table = noisy(600).sort("a")
    labels = np.digitize(table["y"], [-0.5, 1][: classes - 1])
    table = table.with_columns(y=labels, w=1 + np.arange(600) % 3)
    params = {"eval_metric": "auc,aucpr", "max_depth": 2}
    options = {"weight": "w", "order": "keep", "shards": 2, "instances": 2, "rounds": 3}
    run = gbdtlaunch.train(table, validation=table, params=params, **options)
    scores = gbdtlaunch.predict(run, table).scores
    assert run.metrics == pytest.approx({name: scores[name.split("-")[1]] for name in run.metrics})
    assert len(run.metrics) == 4
