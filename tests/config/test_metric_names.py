"""A plan names each metric as XGBoost will report it."""

import numpy as np
import pytest
import xgboost

from gbdtlaunch import plan, train
from gbdtlaunch.runtime.objectives.objective import OBJECTIVES
from tests.backends.sagemaker.fixtures import STACK
from tests.support import dataset_for, refusal, slow_except, write

THRESHOLDS = """0.5 .50 0.5000001 0.50000001 .70 0 0.0 -0 -0.25 1.0 007 0.123456789 0.1234565
    0.1000005 0.9999999 0.00001 1e-05 5E-1"""
POWERS = "1.5 1.50 1.23456789 1.1234565 1.0000001 1 1.0"


def scores(params):
    """Those of real XGBoost after one round, by the names that it gives them."""
    labels = np.arange(20) % 2
    matrix = xgboost.DMatrix(labels[:, None] + np.linspace(0, 2, 20)[:, None], labels)
    if params["objective"].startswith("rank:"):
        matrix.set_group([10, 10])
    history = {}
    quiet = {"evals_result": history, "verbose_eval": False}
    xgboost.train(params | {"nthread": 1}, matrix, 1, evals=[(matrix, "rows")], **quiet)
    return {name: values[0] for name, values in history["rows"].items()}


def test_every_threshold_is_planned_under_the_name_that_xgboost_reports():
    dataset = dataset_for(rows=100)
    for metric in ["error", *(f"error@{threshold}" for threshold in THRESHOLDS.split())]:
        planned = plan(dataset, params={"eval_metric": metric}).params
        [(name, score)] = scores(planned).items()
        assert planned["eval_metric"] == [name]
        assert [score] == list(scores(planned | {"eval_metric": metric}).values())


def test_every_tweedie_power_is_planned_under_a_name_that_has_a_score():
    dataset = dataset_for("regression", rows=100)
    for power in POWERS.split():
        for given in (
            {"eval_metric": f"tweedie-nloglik@{power}"},
            {"tweedie_variance_power": power},
        ):
            planned = plan(dataset, params={"objective": "reg:tweedie", **given}).params
            [(name, score)] = scores(planned).items()
            assert planned["eval_metric"] == [name]
            assert np.isfinite(score)
        if name != "poisson-nloglik":  # the built-in algorithm is left to choose this one
            del planned["eval_metric"]
            assert list(scores(planned)) == [name]


def test_ranking_metrics_keep_their_names():
    table = write("y,q,a\n" + "".join(f"{n % 2},{n // 5},{n % 7}\n" for n in range(40)))
    cuts = ("", "@1", "@32", "@999999999")
    metrics = [name + cut for name in OBJECTIVES["rank:ndcg"].metrics for cut in cuts]
    planned = plan(table, group="q", shards=1, params={"eval_metric": metrics}).params
    assert planned["eval_metric"] == list(scores(planned)) == metrics
    too_many = {"eval_metric": "ndcg@4294967296"}
    assert "whole number" in refusal(plan, table, group="q", shards=1, params=too_many).remedy


@pytest.mark.parametrize(
    ("task", "params", "words"),
    [
        ("binary", {"eval_metric": "error@"}, "a threshold"),
        ("binary", {"eval_metric": "error@0.5.1"}, "a threshold"),
        ("binary", {"eval_metric": "error@" + "9" * 50}, "a threshold"),
        (
            "regression",
            {"objective": "reg:tweedie", "eval_metric": "tweedie-nloglik@1.99999999"},
            "a power",
        ),
    ],
)
def test_an_argument_that_xgboost_cannot_use_is_refused(task, params, words):
    assert words in refusal(plan, dataset_for(task, rows=100), params=params).remedy


def test_two_spellings_are_one_metric_and_the_last_is_still_watched():
    params = {"eval_metric": "error,logloss,error@0.5"}
    assert plan(dataset_for(rows=100), params=params).params["eval_metric"] == ["logloss", "error"]


@pytest.mark.parametrize(
    ("given", "name"),
    slow_except([("error@0.5", "error"), ("error@.70", "error@0.7")], "error@.70"),
)
def test_the_built_in_algorithm_stops_early_on_a_renamed_metric(aws, given, name):
    params = {"eval_metric": given, "early_stopping_rounds": 2}
    cloud = {"backend": "sagemaker", "stack": STACK, "yes": True}
    status = train(dataset_for(validation=0.2), rounds=60, params=params, **cloud).to_dict()
    assert status["best_round"] < 60
    assert 0 < status["metrics"][f"validation-{name}"] < 0.3
