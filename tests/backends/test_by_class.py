"""`--distribution classes`, on every backend that runs our worker."""

import os
import signal

import numpy as np
import polars as pl
import pytest
import xgboost

from gbdtlaunch import RunFailed, plan, resume, shard, train
from tests.backends.sagemaker.fixtures import STACK
from tests.backends.test_our_worker import workers_at
from tests.runtime.test_class_parallel import five_classes
from tests.support import dataset_for, eventually, is_alive, refusal

BY_CLASS = {"distribution": "classes", "yes": True}
SAMPLED = {"rounds": 10, "params": {"subsample": 0.8, "colsample_bynode": 0.5, "max_depth": 3}}


@pytest.fixture
def dataset():
    """Five classes, with weights, a category and missing values, in shards that 3 cannot divide."""
    x, labels, weights = five_classes()
    table = pl.DataFrame(x).fill_nan(None).with_columns(y=labels, w=weights)
    return shard(table, categorical=["column_0"], weight="w", validation=0.2, shards=4)


def trees(run):
    return xgboost.Booster(model_file=run.model).get_dump(with_stats=True)


def test_the_model_and_its_scores_are_those_of_one_worker(dataset, our_worker):
    params = {"eta": 1, "eval_metric": ["auc", "mlogloss"], "early_stopping_rounds": 2}
    job = {"rounds": 30, "params": params, "threads": 1, **our_worker}
    one = train(dataset, yes=True, **job)
    three = train(dataset, instances=3, **BY_CLASS, **job)
    assert trees(three) == trees(one)
    assert any("{" in tree for tree in trees(three))  # a split on a set of categories
    ours, expected = three.to_dict(), one.to_dict()
    assert ours["history"] == expected["history"]
    assert ours["best_round"] == expected["best_round"] < ours["rounds"] < 30
    assert not any("approximate" in notice for notice in ours["notices"])

    models = [xgboost.Booster(model_file=run.model) for run in (one, three)]
    assert np.array_equal(*(model.inplace_predict(five_classes()[0]) for model in models))


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{"external_memory": True}, {"factor": 2}, {"params": {"tree_method": "exact"}}],
    ids=str,
)
def test_other_ways_of_training_give_the_model_of_one_worker(options):
    dataset = dataset_for("multiclass", validation=0.2)
    two = train(dataset, instances=2, rounds=4, **BY_CLASS, **options)
    assert trees(two) == trees(train(dataset, rounds=4, **options))


@pytest.mark.slow
def test_traffic_is_margins_and_not_histograms(dataset):
    def sent(**options):
        run = train(dataset, instances=2, rounds=10, **options)
        return max(worker["sent_bytes"] for worker in run.to_dict()["workers"])

    margins = 10 * 1500 * 5 * 4
    assert margins < sent(**BY_CLASS) < min(4 * margins, sent() / 25)


@pytest.mark.usefixtures("eager_checkpoints")
def test_a_retry_ends_in_the_undisturbed_model_even_with_sampling(dataset, our_worker, held_after):
    job = BY_CLASS | SAMPLED | our_worker
    calm = train(dataset, **job)
    with held_after(4):
        run = train(dataset, instances=2, retries=1, detach=True, **job)
        victim = workers_at(run, 4)[1]
        os.kill(victim, signal.SIGKILL)
    status = run.wait().to_dict()
    assert f"worker 1 (pid {victim})" in " ".join(status["notices"])
    assert "vary with the number" not in " ".join(status["notices"])
    assert "going on from the checkpoint" in run.logs()
    assert trees(run) == trees(calm)
    assert status["history"] == calm.to_dict()["history"]


@pytest.mark.slow
@pytest.mark.usefixtures("eager_checkpoints")
def test_a_frozen_worker_ends_the_run_and_it_resumes_on_more(dataset, our_worker, held_after):
    job = BY_CLASS | SAMPLED | our_worker
    calm = train(dataset, **job)
    with held_after(4):
        run = train(dataset, instances=2, heartbeat_timeout=6, detach=True, **job)
        pids = workers_at(run, 4)
        os.kill(pids[1], signal.SIGSTOP)
    with pytest.raises(RunFailed, match=rf"worker 1 \(pid {pids[1]}\).* froze"):
        run.wait()
    eventually(lambda: not any(map(is_alive, pids)))
    again = resume(run.id, instances=3, yes=True)
    assert "going on from the checkpoint" in again.logs()
    assert trees(again) == trees(calm)


def test_a_plan_tells_what_each_instance_does(dataset):
    planned = plan(dataset, instances=3, distribution="classes")
    assert "4 shards, about 1,200 rows" in str(planned)
    assert "up to 2 of the 5 classes" in str(planned)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"instances": 6}, "1 instance would be idle"),
        ({"params": {"booster": "dart"}}, "dart"),
        ({"params": {"multi_strategy": "multi_output_tree"}}, "one tree for all classes"),
    ],
)
def test_what_cannot_be_divided_is_refused_with_the_alternative(dataset, options, cause):
    refused = refusal(plan, dataset, distribution="classes", **options)
    assert cause in refused.cause
    assert "--distribution sharded" in refused.remedy


def test_another_objective_is_refused_and_before_any_reading_if_it_is_named():
    named = {"params": {"objective": "reg:gamma"}}
    assert "reg:gamma" in refusal(plan, "absent.csv", distribution="classes", **named).cause
    refused = refusal(plan, dataset_for("binary"), distribution="classes")
    assert "binary:logistic" in refused.cause
    assert "--distribution sharded" in refused.remedy


def test_the_builtin_algorithm_is_refused_and_script_mode_gets_every_shard(dataset, aws):
    job = {"backend": "sagemaker", "stack": STACK, "instances": 3, "distribution": "classes"}
    assert "--mode script" in refusal(plan, dataset, mode="builtin", **job).remedy
    channels = plan(dataset, **job).request["InputDataConfig"]
    kinds = {each["DataSource"]["S3DataSource"]["S3DataDistributionType"] for each in channels}
    assert kinds == {"FullyReplicated"}


def test_rows_that_fit_only_when_divided_are_refused(aws):
    job = {"backend": "sagemaker", "stack": STACK, "mode": "script", "instances": 4}
    job |= {"instance_type": "ml.m5.large", "factor": 1000, "preset": "xgboost"}
    large = dataset_for("multiclass", rows=80_000)
    plan(large, **job)
    refused = refusal(plan, large, distribution="classes", **job | {"instances": 3})
    assert "--distribution sharded would divide" in refused.remedy
