import json
from pathlib import Path

import numpy as np
import pytest
import xgboost

from gbdtlaunch import plan, shard, train
from gbdtlaunch.common import machine
from gbdtlaunch.runtime.objectives.objective import OBJECTIVES
from tests.support import (
    dataset_for,
    learnable,
    predict,
    skip_unless_installed,
    slow_except,
    write,
    write_table,
)

LAMBDARANK = {
    "lambdarank_normalization": True,
    "lambdarank_num_pair_per_sample": 8,
    "lambdarank_pair_method": "topk",
    "lambdarank_score_normalization": True,
}


@pytest.mark.parametrize("tree_method", slow_except(["hist", "approx"], "hist"))
def test_workers_learn_together_what_no_shard_can_teach(tree_method):
    """Each shard holds one class only, and its own value of the feature."""
    classes = np.repeat(np.arange(4), 100)
    dataset = shard(write_table(classes, classes * 10.0), shards=4, order="keep")
    run = train(dataset, instances=4, rounds=5, params={"tree_method": tree_method})
    assert predict(run, [[0], [10], [20], [30]]).argmax(axis=1).tolist() == [0, 1, 2, 3]
    workers = run.to_dict()["workers"]
    assert [use["rows"] for use in workers] == [100] * 4
    assert len({use["pid"] for use in workers}) == 4
    for use in workers:
        assert use["peak_memory_bytes"] > 20e6
        assert use["cpu_seconds"] > 0
        assert use["sent_bytes"] > 1000


@pytest.mark.parametrize("tree_method", ["hist", "exact"])
def test_the_model_is_plain_xgboosts_where_bins_are_exact(tree_method):
    labels, x = learnable("regression")
    x = np.round(x * 4)
    params = {"tree_method": tree_method, "max_depth": 4, "eta": 0.2}
    run = train(write_table(labels, x), rounds=10, params=params)
    matrix = xgboost.DMatrix(x, labels)
    expected = xgboost.train(params, matrix, 10).predict(matrix)
    np.testing.assert_allclose(predict(run, x), expected, atol=1e-5)
    assert run.metrics["train-rmse"] == pytest.approx(
        np.sqrt(np.mean((expected - labels) ** 2)), 1e-4
    )


@pytest.mark.parametrize(
    "name",
    slow_except(
        [name for name in OBJECTIVES if not name.startswith(("rank:", "survival:aft"))],
        "binary:logistic",
        "multi:softprob",
        "reg:squarederror",
        "reg:quantileerror",
    ),
)
def test_every_objective_learns_and_takes_every_metric_listed_for_it(name):
    skip_unless_installed(name)
    objective = OBJECTIVES[name]
    labels, x = learnable(objective.task, rows=600)
    labels = labels / labels.max() if name == "reg:logistic" else labels
    params = {"objective": name, "eval_metric": [objective.loss, *objective.metrics]}
    params |= {
        f"{each}_alpha": 0.7 for each in ("quantile", "expectile") if each in objective.metrics
    }
    instances = 1 if name == "survival:cox" else 2
    run = train(write_table(labels, x), instances=instances, rounds=8, params=params)
    assert None not in run.metrics.values()
    report = json.loads(Path(run.model).with_name("workers").joinpath("0.json").read_text())
    losses = next(iter(report["history"].values()))
    assert losses[-1] < losses[0]


@pytest.mark.parametrize(
    "name", slow_except([name for name in OBJECTIVES if name.startswith("rank:")], "rank:ndcg")
)
def test_every_ranking_objective_learns_with_its_metrics_and_hyperparameters(name):
    labels, x = learnable(rows=600)
    table = write_table(labels, np.column_stack([np.arange(600) // 20, x]))
    params = {"objective": name, "eval_metric": [OBJECTIVES[name].loss, *OBJECTIVES[name].metrics]}
    run = train(table, group="x0", instances=2, rounds=8, params=params | LAMBDARANK)
    assert "not used" not in run.logs()
    scores = next(iter(run.to_dict()["history"].values()))
    assert scores[-1] > scores[0]


def test_several_workers_take_the_hyperparameters_together():
    dart = {"booster": "dart", "rate_drop": 0.1, "skip_drop": 0.1, "one_drop": "true",
            "sample_type": "weighted", "normalize_type": "forest"}  # fmt: skip
    trees = {"alpha": 1, "lambda": 1, "gamma": 0.1, "eta": 0.2, "base_score": 0.4, "device": "cpu",
             "colsample_bylevel": 0.9, "colsample_bynode": 0.9, "colsample_bytree": 0.9,
             "grow_policy": "lossguide", "max_leaves": 9, "max_depth": 0, "max_bin": 16,
             "max_cached_hist_node": 64, "max_cat_threshold": 8, "max_cat_to_onehot": 4,
             "max_delta_step": 1, "min_child_weight": 2, "multi_strategy": "one_output_per_tree",
             "num_parallel_tree": 2, "sampling_method": "uniform", "scale_pos_weight": 2,
             "seed": 1, "seed_per_iteration": 1, "subsample": 0.9, "verbosity": 1,
             "validate_parameters": 1,
             "monotone_constraints": "1", "interaction_constraints": [[0, 1], [2]]}  # fmt: skip
    run = train(dataset_for(), instances=2, rounds=4, params=dart | trees)
    assert "not used" not in run.logs()
    rising = np.zeros((50, 5))
    rising[:, 0] = np.linspace(-3, 3, 50)
    assert (np.diff(predict(run, rising)) >= 0).all()


@pytest.mark.slow
def test_several_quantiles_come_from_one_model():
    params = {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}
    labels, x = learnable("regression")
    ours = predict(train(write_table(labels, x), instances=2, rounds=20, params=params), x)
    plain = xgboost.train(params, xgboost.DMatrix(x, labels), 20).inplace_predict(x)
    below = [np.mean(labels[:, None] <= quantiles, axis=0) for quantiles in (ours, plain)]
    np.testing.assert_allclose(*below, atol=0.04)


def test_a_factor_multiplies_training_rows_and_stores_no_copies(workspace):
    dataset = dataset_for(validation=0.2)
    planned = plan(dataset, instances=2, factor=50, rounds=1)
    run = planned.submit().wait()
    assert [use["rows"] for use in run.to_dict()["workers"]] == [40_000, 40_000]
    assert planned.request["validation"]["copies"] == 1
    assert any("no information" in notice for notice in planned.notices)
    stored = sum(path.stat().st_size for path in workspace.rglob("*") if path.is_file())
    assert stored < 2 * Path("data.csv").stat().st_size


def test_replicated_data_gives_every_worker_all_rows_and_says_so():
    status = train(dataset_for(), instances=2, distribution="replicated", rounds=2).to_dict()
    assert [use["rows"] for use in status["workers"]] == [2000, 2000]
    assert any("does not scale" in notice for notice in status["notices"])


@pytest.mark.slow
def test_sent_bytes_follow_the_size_of_the_histograms():
    def sent(instances, max_bin):
        run = train(dataset_for(), instances=instances, rounds=30, params={"max_bin": max_bin})
        return run.to_dict()["workers"][0]["sent_bytes"]

    assert 5 < sent(2, 256) / sent(2, 32) < 8.5
    assert sent(1, 32) == 0


def test_the_model_keeps_the_original_names_and_classes():
    run = train(
        write('age[y]<5,age_y__5,y,,"q""",b,b\n' + "1,2,5,3,4,5,6\n2,1,-5,3,4,5,6\n"), rounds=1
    )
    model = xgboost.Booster(model_file=run.model)
    assert model.feature_names == ["age_y__5_0", "age_y__5", "_2", "q_", "b", "b.1"]
    described = json.loads(model.attr("gbdtlaunch"))
    assert described["features"] == ["age[y]<5", "age_y__5", "", 'q"', "b", "b.1"]
    assert (described["version"], described["classes"]) == (3, [-5, 5])


def test_extreme_numbers_reach_the_model():
    rows = "0,1e-99,-3.4e38\n1,1e-30,3.4028235e38\n0,1e-400,12345678901234567890123\n" * 40
    run = train(write(rows), rounds=5)
    assert np.round(predict(run, [[0, 0], [1e-30, 3.4e38]])).tolist() == [0, 1]


@pytest.mark.skipif(not machine.gpus(), reason="needs a GPU")
def test_gpu_hist_trains_on_the_gpu():
    run = train(dataset_for(), rounds=20, params={"tree_method": "gpu_hist"})
    assert run.metrics["train-logloss"] < 0.2


def test_a_table_with_no_value_at_all_trains_on_several_workers():
    assert train(write("1,nan\n0,nan\n" * 4), instances=2, rounds=1).state == "completed"


def test_a_metric_that_overflows_gets_a_notice():
    params = {"objective": "reg:absoluteerror", "eval_metric": "rmse"}
    status = train(write("y,a\n1e30,1\n-1e30,1\n5.5,1\n"), rounds=1, params=params).to_dict()
    assert status["metrics"] == {"train-rmse": None}
    assert "train-rmse is not a finite number" in status["notices"][-1]
