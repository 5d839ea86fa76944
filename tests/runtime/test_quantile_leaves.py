"""The absolute and quantile losses give XGBoost's one-worker model at any instance count."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost

import gbdtlaunch
from gbdtlaunch.common import machine
from gbdtlaunch.runtime.job import Job
from gbdtlaunch.runtime.training.boosting import QuantileBoosting
from gbdtlaunch.runtime.training.checkpoint import Checkpoint
from gbdtlaunch.runtime.training.leaf_quantiles import integer_weights, leaf_quantiles
from gbdtlaunch.runtime.training.loading.matrices import load
from gbdtlaunch.runtime.training.trainers import Trainer
from tests.sparse import as_csr, as_libsvm
from tests.support import predict, refusal, write

ROWS = 900
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(ROWS, 3)).astype(np.float32)
X[:, 2], X[::7, 1] = RANDOM.integers(0, 9, ROWS), np.nan
LABELS = np.round(X[:, 0] + X[:, 2] % 3 + RANDOM.exponential(size=ROWS), 1)  # many are tied
ABSOLUTE = {"objective": "reg:absoluteerror", "eval_metric": ["mae"]}
QUANTILES = {
    "objective": "reg:quantileerror",
    "quantile_alpha": [0.1, 0.5, 0.97],
    "eval_metric": ["quantile"],
}
before_3_4 = pytest.mark.skipif(
    machine.xgboost_version() >= (3, 4), reason="XGBoost no longer refits leaves to quantiles"
)


def sorted_table():
    """Sorted by label, so that each worker's own quantiles are far from those of all the rows."""
    columns = {"label": LABELS, "w": np.random.default_rng(1).lognormal(size=ROWS)}
    return pd.DataFrame(columns | dict(zip("abc", X.T, strict=True))).sort_values("label")


@pytest.mark.parametrize("seed", range(10))
def test_a_leaf_gets_the_quantile_that_numpy_gives(seed):
    random = np.random.default_rng(seed)
    leaves = random.geometric(0.4, 200).astype(np.int32)  # leaf 0 is empty, and the last are small
    residuals = (random.normal(size=200).round(seed % 4) * 1e3 ** (seed - 5)).astype(np.float32)
    weights, alpha = random.lognormal(0, 3, 200).astype(np.float32), random.integers(1, 64) / 64
    given = leaves, leaves.max() + 1, residuals
    plain = leaf_quantiles(*given, None, alpha)
    weighted = leaf_quantiles(*given, integer_weights(weights), alpha)
    assert np.isnan([plain[0], weighted[0]]).all()
    for leaf in np.unique(leaves):
        own, own_weights = residuals[leaves == leaf], weights[leaves == leaf]
        expected = np.quantile(own.astype(float), alpha, method="weibull")
        assert plain[leaf] == pytest.approx(expected, rel=0, abs=1e-6 * float(abs(own).max()))
        assert weighted[leaf] == np.quantile(own, alpha, weights=own_weights, method="inverted_cdf")


@before_3_4
@pytest.mark.parametrize(
    ("params", "columns"),
    [
        (ABSOLUTE, {}),
        (ABSOLUTE | {"gamma": 1e9}, {"base_margin": X[:, 0]}),  # trees of one leaf
        (ABSOLUTE | {"colsample_bynode": 0.6}, {"base_margin": X[:, 0] * 1e6}),
        (ABSOLUTE | {"grow_policy": "lossguide", "max_leaves": 9}, {"weight": X[:, 2] / 4 + 1}),
        (QUANTILES, {}),
        pytest.param(
            QUANTILES | {"num_parallel_tree": 3},
            {"weight": X[:, 2] + 1},
            marks=pytest.mark.skipif(machine.xgboost_version() < (3, 2), reason="XGBoost fails"),
        ),
    ],
)
def test_on_one_worker_the_model_is_xgboosts_bit_for_bit(params, columns):
    params = params | {"base_score": 1, "nthread": 1, "eta": 0.4, "seed_per_iteration": True}
    options = {"feature_types": ["q", "q", "c"], "enable_categorical": True, "nthread": 1}
    matrix = xgboost.QuantileDMatrix(X, LABELS, **columns, **options)
    expected = xgboost.train(params, matrix, 12)
    model = xgboost.Booster(params, [matrix])
    boosting = QuantileBoosting(model, params, {"train": matrix}, "weight" in columns)
    for iteration in range(12):
        boosting.update(iteration)
    assert boosting.model().get_dump(with_stats=True) == expected.get_dump(with_stats=True)
    np.testing.assert_array_equal(boosting.model().inplace_predict(X), expected.inplace_predict(X))
    assert boosting.scorer.eval(boosting.scored["train"]) == expected.eval(matrix)


@pytest.mark.parametrize("params", [ABSOLUTE, QUANTILES | {"num_parallel_tree": 2}])
def test_a_resumed_run_gives_the_same_model(params):
    plan = gbdtlaunch.plan(
        sorted_table(), weight="w", validation=0.2, threads=1, params=params, preset="xgboost"
    )
    job = replace(Job.from_dict(plan.request), storage=".")

    def trained(rounds, resumed=None):
        trainer = Trainer(job, load(job, 0, resumed), resumed)
        for _ in range(rounds):
            trainer.step()
        return Checkpoint(trainer.model_if(True), trainer.history, weighted_bins=True)

    assert trained(4, resumed=trained(5)) == trained(9)


@pytest.mark.parametrize(
    ("params", "options"),
    [
        (ABSOLUTE, {"drop": ["w"]}),
        pytest.param(QUANTILES, {"weight": "w"}, marks=pytest.mark.slow),
        pytest.param(
            ABSOLUTE | {"early_stopping_rounds": 2, "eta": 0.9},
            {"offset": "w", "external_memory": True},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_three_workers_with_unlike_rows_give_the_model_of_one(params, options):
    options = options | {"shards": 3, "order": "keep", "validation": 0.2, "rounds": 15}
    one, three = (
        gbdtlaunch.train(sorted_table(), instances=count, threads=1, params=params, **options)
        for count in (1, 3)
    )
    assert np.ptp(predict(one, X)) > 1
    np.testing.assert_allclose(predict(three, X), predict(one, X), rtol=1e-5, atol=1e-5)
    assert three.metrics == pytest.approx(one.metrics, rel=1e-5)


@pytest.mark.slow
def test_a_search_whose_workers_share_each_trial_gives_the_model_of_one():
    options = {"trials": 2, "space": {"eta": [0.3, 0.5]}, "rounds": 6, "params": ABSOLUTE}
    options |= {"shards": 2, "order": "keep", "validation": 0.2, "drop": ["w"], "threads": 1}
    one, two = (
        gbdtlaunch.tune(sorted_table(), instances=count, distribution="sharded", **options).best
        for count in (1, 2)
    )
    np.testing.assert_allclose(predict(two, X), predict(one, X), rtol=1e-5, atol=1e-5)


@pytest.mark.slow
def test_two_workers_give_the_model_of_one_on_sparse_rows():
    file = write(as_libsvm(as_csr(np.where(X > -0.5, X, np.nan)), LABELS), "rows.libsvm")
    options = {"shards": 2, "validation": 0.2, "rounds": 8, "threads": 1, "params": QUANTILES}
    one, two = (gbdtlaunch.train(file, instances=count, **options) for count in (1, 2))
    np.testing.assert_allclose(predict(two, X), predict(one, X), rtol=1e-5, atol=1e-5)


@before_3_4
def test_dart_is_refused_only_if_the_rows_are_divided():
    table, options = sorted_table(), {"shards": 2, "params": ABSOLUTE | {"booster": "dart"}}
    assert "requires one instance" in refusal(gbdtlaunch.plan, table, instances=2, **options).cause
    assert gbdtlaunch.plan(table, instances=1, **options).request["params"]["booster"] == "dart"
