"""--mode auto: the built-in algorithm where it honours the whole job, and else our worker."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import sparse

import gbdtlaunch
from gbdtlaunch.api.launching import plan_replay, plan_sweep, plan_tuning
from gbdtlaunch.backends.sagemaker.account import instances
from gbdtlaunch.config.file import dump_config
from tests.backends.sagemaker.fixtures import STACK
from tests.support import refusal, write

CLOUD = {"backend": "sagemaker", "stack": STACK}

COX = {"label": "amount", "instances": 1, "params": {"objective": "survival:cox"}}


def table(*more):
    random, rows = np.random.default_rng(0), 240
    x = random.normal(size=rows).round(2)
    columns = {
        "x": x,
        "amount": (50 + x).round(2),
        "town": random.choice(["Oslo", "Rome", "Zug"], rows),
        "w": random.integers(1, 4, rows),
        "q": np.arange(rows) // 8,
        "label": (x > 0).astype(int),
    }
    pd.DataFrame(columns)[["x", *more, "label"]].to_csv("data.csv", index=False)
    return "data.csv"


def planned(source, **options):
    return gbdtlaunch.plan(source, **CLOUD | {"instances": 2, "shards": 2} | options)


def mode_of(plan):
    """As the request has it. The record and the saved config must agree."""
    mode = "script" if "sagemaker_program" in plan.request["HyperParameters"] else "builtin"
    assert plan.to_dict()["mode"] == plan.spec.cluster.mode == mode
    assert plan.record.resources.is_builtin == (mode == "builtin")
    return mode


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"mode": "auto", "spot": True},
        {"shard_format": "binary"},
        {"label": "amount", "validation": 0.2, "params": {"early_stopping_rounds": 2}},
        {"params": {"eval_metric": "auc"}, "instances": 1},
    ],
)
def test_a_plain_numeric_table_goes_to_the_built_in_algorithm_sharded_by_key(aws, options):
    plan = planned(table("amount"), **options)
    assert mode_of(plan) == "builtin"
    assert "honours the whole job" in plan.facts()["Mode"]
    train = plan.request["InputDataConfig"][0]
    assert train["DataSource"]["S3DataSource"]["S3DataDistributionType"] == "ShardedByS3Key"
    assert plan.dataset.manifest.options.format == "csv"


@pytest.mark.parametrize(
    ("columns", "options", "reason"),
    [
        (["town"], {}, "'town'"),
        (["w"], {"weight": "w"}, "weights"),
        (["q"], {"group": "q"}, "--group"),
        (["amount"], {"offset": "amount"}, "--offset"),
        (["amount"], {"label": "label,amount", "task": "regression"}, "reads one label"),
        ([], {"retries": 1}, "--retries"),
        ([], {"experts": 2}, "--experts"),
        ([], {"params": {"scale_pos_weight": 3}}, "intercept"),
        ([], {"params": {"eval_metric": "auc"}}, "train-auc"),
        ([], {"params": {"max_cached_hist_node": 5}}, "max_cached_hist_node"),
        ([], {"params": {"device": "cuda"}, "instance_type": "ml.g5.xlarge"}, "GPU"),
        (["amount"], {"label": "amount", "params": {"objective": "reg:pseudohubererror"}}, "far"),
        (["amount"], {"label": "amount", "params": {"objective": "reg:absoluteerror"}}, "leaves"),
        (["amount", "w"], {"label": "w", "label_upper": "amount"}, "--label-upper"),
        (["amount"], COX, "tied times"),
        (["amount", "w"], COX | {"weight": "w"}, "--weight"),
    ],
)
def test_what_it_refuses_or_does_worse_goes_to_our_worker_and_the_plan_says_why(
    aws, columns, options, reason
):
    plan = planned(table(*columns), **{"label": "label"} | options)
    assert mode_of(plan) == "script"
    assert reason in plan.facts()["Mode"]
    assert [each for each in plan.notices if "script mode" in each and reason in each]


def test_several_targets_are_refused_by_what_the_mode_and_the_image_lack(aws):
    amounts = {"label": "label,amount", "task": "regression"}
    rows = sparse.csr_matrix(np.eye(8)), np.arange(16).reshape(8, 2) / 3
    for source, options in ((table("amount"), amounts), (rows, {})):
        assert "--mode script" in refusal(planned, source, mode="builtin", **options).remedy
    vectors = amounts | {"params": {"multi_strategy": "multi_output_tree"}}
    assert mode_of(planned(table("amount"), **vectors)) == "script"
    old = refusal(planned, table("amount"), image_version="3.0-5", **vectors)
    assert "before XGBoost 3.2, and this job would have 3.0" in old.cause


def test_an_objective_that_no_image_has_is_refused_by_name(aws):
    params = {"objective": "reg:expectileerror", "expectile_alpha": 0.9}
    refused = refusal(planned, table("amount"), label="amount", params=params)
    assert "reg:expectileerror requires XGBoost 3.3, and this job would have 3.2" in refused.cause


def test_a_job_that_fits_only_our_workers_memory_gets_our_worker(aws, monkeypatch):
    source = table()
    needs = [planned(source, mode=mode).peak_memory_bytes for mode in ("script", "builtin")]
    monkeypatch.setattr(instances.InstanceType, "memory_bytes", sum(needs) // 2)
    assert "memory" in planned(source).facts()["Mode"]
    assert mode_of(planned(source, ignore_memory=True)) == "builtin"


def test_shards_on_s3_are_not_downloaded_to_be_converted(aws):
    dataset = gbdtlaunch.shard(table(), shards=2, shard_format="binary", stack=STACK)
    plan = gbdtlaunch.plan(dataset, preset="xgboost", **CLOUD)
    assert (mode_of(plan), plan.dataset.location) == ("script", dataset.location)


def test_an_image_too_old_for_our_worker_keeps_the_built_in_algorithm_or_names_both_faults(aws):
    assert mode_of(planned(table("town"), image_version="1.7-1")) == "builtin"
    error = refusal(planned, table(), image_version="1.7-1", retries=1)
    assert [problem.place for problem in error.problems] == ["--retries", "--image-version"]


def test_a_saved_config_keeps_its_mode_and_one_that_names_none_was_built_in(aws):
    (saved := Path("saved.yaml")).write_bytes(dump_config(planned(table("town"), rounds=9).spec))
    assert mode_of(plan_replay(saved, None, None, {})) == "script"
    config = yaml.safe_load(saved.read_text())
    del config["cluster"]["mode"]
    write(json.dumps(config), "released.yaml")
    assert mode_of(plan_replay("released.yaml", None, None, {})) == "builtin"
    assert mode_of(plan_replay("released.yaml", None, None, {"mode": "auto"})) == "script"

    (local := Path("local.yaml")).write_bytes(
        dump_config(gbdtlaunch.plan("data.csv", rounds=9).spec)
    )
    assert mode_of(plan_replay(local, None, None, CLOUD)) == "script"


def test_a_search_gets_our_worker_even_from_the_saved_config_of_a_built_in_run(aws):
    Path("saved.yaml").write_bytes(dump_config(planned(table(), validation=0.2).spec))
    for options in ({"config": "saved.yaml"}, {"mode": "auto", **CLOUD}):
        assert plan_tuning(None, None, options, dry_run=True).to_dict()["mode"] == "script"


@pytest.mark.parametrize(
    ("vary", "modes"),
    [
        ({"max_depth": [2, 3]}, ["builtin"] * 2),
        ({"scale_pos_weight": [1, 3]}, ["script"] * 2),
        ({"mode": ["builtin", "script"]}, ["builtin", "script"]),
    ],
)
def test_the_points_of_a_sweep_share_a_mode_unless_it_is_what_varies(aws, vary, modes):
    sweep = plan_sweep(table(), {"instances": [2]}, {"vary": vary, **CLOUD}, dry_run=True)
    assert list(map(mode_of, sweep.plans)) == modes


@pytest.mark.parametrize(("columns", "mode"), [([], "builtin"), (["town"], "script")])
def test_advice_is_for_the_mode_that_the_plan_then_takes(aws, columns, mode):
    options = {"instance_type": "ml.m5.xlarge", "rounds": 2, "shards": 2, **CLOUD}
    advice = gbdtlaunch.advise(table(*columns), **options)
    assert {option["mode"] for option in advice.options} == {mode}
    assert mode_of(gbdtlaunch.plan("data.csv", instances="auto", **options)) == mode


@pytest.mark.slow
def test_the_default_trains_the_local_model_on_categories(aws):
    options = {"label": "amount", "drop": ["x"], "shards": 2, "rounds": 3}
    there = gbdtlaunch.train(table("town", "amount"), yes=True, **CLOUD, **options)
    assert there.metrics == pytest.approx(gbdtlaunch.train("data.csv", **options).metrics)
