"""A mixture of experts, from its options to its predictions."""

import os
import signal

import numpy as np
import polars as pl
import pytest
import xgboost
from scipy.special import logit

import gbdtlaunch
from gbdtlaunch import RunFailed, plan, resume, shard, train
from tests.backends.sagemaker.fixtures import STACK
from tests.backends.test_our_worker import workers_at
from tests.support import (
    REPOSITORY,
    cli_json,
    dataset_for,
    learnable,
    predict,
    refusal,
    write_table,
)

X = learnable(seed=5)[1]
GATES = ["learned", "uniform"]


def trees(run):
    return xgboost.Booster(model_file=run.model).get_dump()


@pytest.mark.slow
@pytest.mark.parametrize("gate", GATES)
def test_the_model_is_the_same_at_any_count_and_a_worker_holds_only_its_experts(our_worker, gate):
    dataset = dataset_for("multiclass", validation=0.2, shards=3)
    job = {"experts": 3, "gate": gate, "rounds": 4, "yes": True, **our_worker}
    params = {"subsample": 0.7, "colsample_bynode": 0.6}
    one, two = (train(dataset, instances=n, params=params, **job) for n in (1, 2))
    assert trees(one) == trees(two)
    status = two.to_dict()
    assert status["metrics"] == pytest.approx(one.metrics)
    rows = [expert["rows"] for expert in status["experts"]]
    assert [worker["rows"] for worker in status["workers"]] == [rows[0] + rows[2], rows[1]]
    assert (sum(rows), status["rows_verified"]) == (1600, True)
    assert max(expert["share"] for expert in status["experts"]) <= 1.25 / 3


@pytest.mark.parametrize(
    ("gate", "task", "params"),
    [
        ("learned", "regression", {"eval_metric": "mae,rmse"}),
        ("uniform", "multiclass", {"eval_metric": "merror,mlogloss"}),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("learned", "binary", {"eval_metric": "auc,logloss"}),
                ("uniform", "binary", {"eval_metric": "logloss,aucpr", "tree_method": "approx"}),
                (
                    "uniform",
                    "regression",
                    {"objective": "reg:quantileerror", "quantile_alpha": "0.2,0.8"},
                ),
            ]
        ),
    ],
)
def test_the_scores_are_those_that_plain_xgboost_gives_the_model_and_its_experts(
    gate, task, params
):
    labels, x = learnable(task, rows=1500)
    x[::7, 0], weights = np.nan, np.random.default_rng(0).integers(1, 5, 1500)
    table = np.column_stack([weights, x])
    dataset = shard(
        write_table(labels[:1000], table[:1000]),
        validation=write_table(labels[1000:], table[1000:], "held.csv"),
        weight="x0",
        shards=2,
    )
    stopping = {"eta": 0.9, "early_stopping_rounds": 2}
    run = train(dataset, experts=2, gate=gate, instances=2, rounds=60, params=params | stopping)
    status, model = run.to_dict(), xgboost.Booster(model_file=run.model)
    assert model.num_boosted_rounds() == status["best_round"] < status["rounds"] < 60

    names = [name.removeprefix("validation-") for name in run.metrics if "validation" in name]
    model.set_param("quantile_alpha", [0.2, 0.8])
    model.set_param([("eval_metric", name) for name in names])
    held = xgboost.DMatrix(x[1000:], labels[1000:], weight=weights[1000:])
    held.feature_names = model.feature_names
    scores = dict(entry.split(":") for entry in model.eval(held, "validation").split()[1:])
    if "quantile_alpha" in params:  # XGBoost scores quantiles that cross, and we sort them first
        errors = labels[1000:, None] - np.sort(model.predict(held))
        losses = np.maximum(errors * [0.2, 0.8], errors * [-0.8, -0.2]).mean(axis=1)
        scores["validation-quantile"] = np.average(losses, weights=weights[1000:])
    for name in names:
        reported = run.metrics[f"validation-{name}"]
        assert reported == pytest.approx(float(scores[f"validation-{name}"]), rel=1e-4)

    own = [expert["metrics"][f"validation-{names[-1]}"] for expert in status["experts"]]
    assert own[0] != own[1]
    if names[-1] == "rmse":
        assert min(own) < run.metrics["validation-rmse"] < max(own)
    assert "Expert 1" in str(run)


@pytest.mark.slow
@pytest.mark.parametrize("gate", GATES)
@pytest.mark.usefixtures("eager_checkpoints")
def test_a_lost_worker_is_retried_and_then_resumed_to_the_undisturbed_model(
    our_worker, held_after, gate
):
    dataset = dataset_for(validation=0.2)
    job = {"experts": 3, "gate": gate, "rounds": 10, "yes": True}
    calm = train(dataset, **job)
    with held_after(3):
        run = train(dataset, instances=2, retries=1, detach=True, **job, **our_worker)
        victim = workers_at(run, 3)[1]
        os.kill(victim, signal.SIGKILL)
    assert f"worker 1 (pid {victim})" in " ".join(run.wait().to_dict()["notices"])
    assert "going on from the checkpoint" in run.logs()
    assert trees(run) == trees(calm)

    with held_after(3):
        run = train(dataset, instances=2, detach=True, **job, **our_worker)
        os.kill(workers_at(run, 3)[0], signal.SIGKILL)
    with pytest.raises(RunFailed, match="worker 0"):
        run.wait()
    again = resume(run.id, instances=1, yes=True)
    assert "going on from the checkpoint" in again.logs()
    assert trees(again) == trees(calm)
    assert again.metrics == pytest.approx(calm.metrics)


@pytest.mark.slow
@pytest.mark.parametrize("gate", GATES)
def test_predict_scores_with_one_expert(gate):
    labels, x = learnable(seed=5)
    held = write_table(labels, x, "held.csv")
    run = train(dataset_for(validation=held), experts=2, gate=gate, rounds=4)
    whole, *own = (
        gbdtlaunch.predict(run, held, expert=k).to_polars()["probability_1"].to_numpy()
        for k in (None, 0, 1)
    )
    experts = run.to_dict()["experts"]
    if gate == "learned":
        assert [(p == whole).sum() for p in own] == [e["validation_rows"] for e in experts]
    else:
        assert logit(whole) == pytest.approx(np.mean(logit(own), axis=0), abs=1e-5)
        scores = cli_json("predict", run.id, held, "--expert", 1, "--out", "one.csv")["scores"]
        assert scores["logloss"] == pytest.approx(experts[1]["metrics"]["validation-logloss"], 1e-5)
    assert refusal(gbdtlaunch.predict, run, held, expert=2).remedy == "Choose from 0, 1."


@pytest.mark.slow
def test_no_histogram_is_exchanged():
    dataset = shard(write_table(*learnable(rows=400, features=100)), shards=2)
    by_row, by_expert = (
        train(dataset, instances=2, rounds=30, experts=k).to_dict()["workers"][1]["sent_bytes"]
        for k in (None, 2)
    )
    assert by_expert < by_row / 10


def test_a_single_model_has_no_expert_to_predict_with():
    model = next((REPOSITORY / "tests/formats/v1/runs").glob("*/model.ubj"))
    assert "without --experts" in refusal(gbdtlaunch.predict, model, "any.csv", expert=0).cause


def test_experts_that_each_get_one_class_predict_it():
    classes = np.repeat(np.arange(3), 200)
    run = train(write_table(classes, classes * 10.0), experts=3, rounds=3)
    assert [expert["rows"] for expert in run.to_dict()["experts"]] == [200] * 3
    assert predict(run, [[0], [10], [20]]).argmax(axis=1).tolist() == [0, 1, 2]


@pytest.mark.slow
def test_an_expert_without_rows_is_left_out_and_named():
    flag = np.arange(400) % 2
    run = train(write_table(flag, flag), experts=3, instances=3, rounds=3)
    status = run.to_dict()
    assert [worker["rows"] for worker in status["workers"]] == [200, 0, 200]
    assert "experts that got no rows: 1." in " ".join(status["notices"])
    assert "1.50 times the mean share" in " ".join(status["notices"])
    assert predict(run, [[0], [1]]).round().tolist() == [0, 1]


def test_the_gate_keeps_a_monotone_constraint():
    x = np.random.default_rng(0).normal(size=(1000, 2))
    table = write_table(-np.sign(x[:, 0]) * 3 + x[:, 0] + x[:, 1] / 10, x)
    run = train(table, experts=2, rounds=5, params={"monotone_constraints": "x0:1"})
    assert (np.diff(predict(run, np.c_[np.linspace(-2, 2, 50), np.zeros(50)])) >= 0).all()


@pytest.mark.parametrize(
    ("options", "place"),
    [
        ({"experts": None, "gate": "uniform"}, "--gate uniform"),
        ({"instances": 4}, "--instances 4"),
        ({"distribution": "replicated"}, "--distribution replicated"),
        ({"params": {"booster": "dart"}}, "-p booster=dart"),
        ({"params": {"multi_strategy": "multi_output_tree"}}, "-p multi_strategy"),
        ({"params": {"interaction_constraints": [[0, 1]]}}, "-p interaction_constraints"),
        ({"params": {"objective": "survival:cox"}}, "--experts 2"),
        ({"experts": 41}, "--experts 41"),
    ],
)
def test_planning_refuses_what_experts_cannot_do(options, place):
    dataset = dataset_for("regression", rows=40)
    assert place in refusal(plan, dataset, **{"experts": 2} | options).place


def test_ranking_is_refused():
    frame = pl.DataFrame({"y": [0, 1, 2] * 20, "query": np.arange(60) // 6, "x": range(60)})
    assert "rank:ndcg" in refusal(plan, shard(frame, shards=2, group="query"), experts=2).cause


@pytest.mark.usefixtures("aws")
def test_the_builtin_algorithm_is_refused():
    options = {"backend": "sagemaker", "stack": STACK, "mode": "builtin", "experts": 2}
    assert "--mode script" in refusal(plan, dataset_for(), **options).remedy


def test_a_plan_counts_the_memory_of_a_workers_own_experts():
    dataset = dataset_for(rows=4000)
    job = {"experts": 4, "factor": 1000, "ignore_memory": True}
    one, three, four = (plan(dataset, instances=n, **job).peak_memory_bytes for n in (1, 3, 4))
    assert one > three > 1.2 * four
