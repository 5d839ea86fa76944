"""Sparse rows train to XGBoost's own model, at any count, and are scored as they were trained."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import xgboost

import gbdtlaunch
from gbdtlaunch.jobs.estimates.memory import peak_memory
from gbdtlaunch.models.predicting.compact import CompactModel
from gbdtlaunch.runtime.job import Job
from gbdtlaunch.runtime.shards.reading import DamagedShard
from gbdtlaunch.runtime.training.loading.matrices import load
from tests.data.preprocess.support import noted
from tests.sparse import as_csr, as_dense, as_libsvm, learnable, plain
from tests.support import write

ROUNDS = 5


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    matrix, labels = learnable()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("sparse"))
        patch.delenv("GBDTLAUNCH_HOME", raising=False)
        table, held = write(as_libsvm(matrix, labels)), write(as_libsvm(*learnable(99, 9)), "held")
        run = gbdtlaunch.train(table, validation=held, instances=2, shards=4, rounds=ROUNDS)
    expected = plain(matrix, labels, ROUNDS).inplace_predict(matrix)
    return SimpleNamespace(run=run, matrix=matrix, labels=labels, expected=expected)


def chances(predictions):
    return predictions.to_polars()["probability_1"].to_numpy()


def test_predictions_are_those_of_plain_xgboost(trained):
    scored = gbdtlaunch.predict(trained.run, write(as_libsvm(trained.matrix, trained.labels)))
    np.testing.assert_allclose(chances(scored), trained.expected, atol=1e-5)
    assert scored.scores["logloss"] == pytest.approx(trained.run.metrics["train-logloss"], abs=1e-5)
    booster = xgboost.Booster(model_file=trained.run.model)
    np.testing.assert_array_equal(booster.predict(xgboost.DMatrix(trained.matrix)), chances(scored))
    assert "features_0" not in booster.attr("gbdtlaunch")


def test_a_file_to_score_may_be_narrower_or_wider(trained):
    model, rows = gbdtlaunch.load(trained.run), np.full((2, 40), np.nan)
    rows[0, 0], rows[1, 1] = 0, 1.77
    expected = model.booster.inplace_predict(rows)
    np.testing.assert_array_equal(chances(model.predict(write("0 0:0\n0 1:1.77\n"))), expected)
    wider = model.predict(write("0 0:0 40:1\n0 1:1.77 999:2\n"))
    np.testing.assert_array_equal(chances(wider), expected)
    assert noted(wider, "2 cells past training's 40 features")
    assert model.predict(write("0\n1\n")).rows == 2
    assert noted(model.predict(trained.matrix[:2, 1:]), "has 39 columns and training had 40")


def test_a_model_takes_matrices_and_dicts(trained):
    model, matrix = gbdtlaunch.load(trained.run), trained.matrix[:3]
    expected = chances(model.predict(matrix))
    np.testing.assert_allclose(expected, trained.expected[:3], atol=1e-5)
    cells = [{str(n): v for n, v in enumerate(row) if v == v} for row in as_dense(matrix)]
    rows = [{"features": each} for each in (cells[0], as_dense(matrix)[1], cells[2])]
    np.testing.assert_array_equal(chances(model.predict(rows)), expected)
    for table in (matrix, rows):
        np.testing.assert_array_equal(as_dense(model.transform(table)), as_dense(matrix))
    explained = model.predict(matrix, contributions=True).to_polars()[:, 3:].to_numpy()
    np.testing.assert_allclose(1 / (1 + np.exp(-explained.sum(axis=1))), expected, atol=1e-5)
    assert set(model.importance()["feature"][:2]) == {"features_0", "features_1"}


@pytest.mark.parametrize(
    "params",
    [
        {"tree_method": "exact", "gamma": 2},  # which leaves deleted nodes
        {"booster": "dart", "rate_drop": 0.3},
        {"objective": "multi:softprob", "num_class": 2, "multi_strategy": "multi_output_tree"},
        {"gamma": 1e9},  # no split at all
        {"types": ["c"] + ["q"] * 39},
    ],
)
def test_a_model_over_only_its_used_features_predicts_the_same(params):
    (matrix, labels), params = learnable(), {"nthread": 1, "max_depth": 3} | params
    matrix.data = matrix.data.round()
    rows = xgboost.DMatrix(matrix, labels, feature_types=params.pop("types", None))
    compact = CompactModel.of(model := xgboost.train(params, rows, 3))
    assert compact.width < 20
    found = compact.booster.inplace_predict(compact.narrowed(matrix))
    np.testing.assert_array_equal(found, model.inplace_predict(matrix))


def test_the_report_scores_sparse_validation_rows(trained):
    assert "ROC" in Path(gbdtlaunch.report(trained.run).to_dict()["report"]).read_text()


def test_the_memory_estimate_counts_stored_cells():
    table = write("".join(f"{n % 2} {n % 50}:1 {99_999 - n % 7}:1\n" for n in range(5000)))
    record = gbdtlaunch.plan(table, instances=1).record
    assert record.workload.row_cells == pytest.approx(2)
    assert record.workload.bins == 100_000
    assert peak_memory(record.workload, record.resources).value < 400e6  # dense, 2.5e9


def many_values(rows=3000):
    """Columns of many values and of few, long and short. One has a common value and a tail."""
    random = np.random.default_rng(1)
    x = random.normal(size=(rows, 6)).astype(np.float32)
    x[:, 1], x[:, 2] = x[:, 1].round(), np.maximum(x[:, 2], 0)
    x[random.random(x.shape) > [0.7, 0.5, 0.9, 0.008, 0, 0.004]] = np.nan
    return as_csr(x), np.nansum(x, axis=1), random.lognormal(size=rows).astype(np.float32)


def job_of(table, **options):
    request = gbdtlaunch.plan(table, instances=1, shards=2, preset="xgboost", **options).request
    return Job.from_dict(request | {"storage": "."})


def test_long_columns_are_cut_at_quantiles_and_raw_rows_score_as_they_trained():
    matrix, labels, _ = many_values()
    rows = load(job_of((matrix, labels), order="keep", params={"max_bin": 16}), 0).matrices["train"]
    model = xgboost.train({"max_bin": 16, "nthread": 1}, rows, 5)
    np.testing.assert_array_equal(model.inplace_predict(matrix), model.predict(rows))
    starts, cuts = rows.get_quantile_cut()
    sizes, _ = np.histogram(matrix[:, [0]].data, cuts[: starts[1]])
    assert np.sort(sizes)[1] > 0.8 * sizes.mean()  # the maximum has a bin of its own


def test_a_damaged_shard_is_named():
    job = job_of(learnable())
    with Path(job.train.shards[0].uri).open("r+b") as file:
        file.seek(8)
        file.write(b"\xff" * 4)
    with pytest.raises(DamagedShard):
        load(job, 0)


@pytest.mark.slow
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_model_is_the_same_at_any_count(is_weighted):
    matrix, labels, weights = many_values()
    leading = map("{}:{}".format, labels, weights) if is_weighted else labels
    dataset = gbdtlaunch.shard(write(as_libsvm(matrix, leading)), shards=6)
    options = {"rounds": ROUNDS, "params": {"max_bin": 16}}
    runs = [
        gbdtlaunch.train(dataset, instances=1, external_memory=is_weighted, **options),
        gbdtlaunch.train(dataset, instances=3, **options),
    ]
    one, three = (xgboost.Booster(model_file=run.model) for run in runs)
    np.testing.assert_allclose(
        one.inplace_predict(matrix), three.inplace_predict(matrix), atol=1e-5
    )


@pytest.mark.slow
def test_the_advisor_probes_sparse_rows():
    advice = gbdtlaunch.advise(learnable(), rounds=2, instances=[1, 2]).to_dict()
    assert "peak_memory_bytes" in json.dumps(advice)
