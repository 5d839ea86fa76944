"""What every backend must do alike."""

import json
from pathlib import Path

import numpy as np
import pytest
import xgboost

from gbdtlaunch import Run, RunFailed, Study, shard, sweep, train
from tests.support import (
    cli,
    cli_json,
    dataset_for,
    eventually,
    learnable,
    predict,
    slow_except,
    write_table,
)

BACKENDS = ["local", "dask", "builtin", "script"]


def flags(backend):
    return [word for name, value in backend.items() for word in (f"--{name}", value)] + ["--yes"]


def test_instances_learn_together_what_no_shard_can_teach(backend):
    classes = np.repeat([2, 3, 5, 7], 50)
    dataset = shard(write_table(classes, classes * 10.0), shards=4, order="keep")
    run = train(dataset, instances=4, rounds=4, yes=True, **backend)
    assert predict(run, [[20], [30], [50], [70]]).argmax(axis=1).tolist() == [0, 1, 2, 3]
    model = xgboost.Booster(model_file=run.model)
    assert model.feature_names == ["x0"]
    assert json.loads(model.attr("gbdtlaunch"))["classes"] == [2, 3, 5, 7]

    status = run.to_dict()
    assert (status["state"], status["rounds"], status["rows_verified"]) == ("completed", 4, True)
    assert [(use["rank"], use["rows"]) for use in status["workers"]] == [(n, 50) for n in range(4)]
    losses = status["history"]["train-mlogloss"]
    assert losses == sorted(losses, reverse=True)
    assert (len(losses), losses[-1]) == (4, status["metrics"]["train-mlogloss"])
    assert all(seconds > 0 for seconds in status["seconds"].values())
    assert Path(status["config"]).is_file()


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize("backend", slow_except(BACKENDS, "local"), indirect=True)
def test_early_stopping_gives_the_best_rounds_model_and_exact_metrics(backend, task):
    labels, x = learnable(task, rows=301, seed=1)
    dataset = dataset_for(task, rows=400, validation=write_table(labels, x, "test.csv"))
    params = {"early_stopping_rounds": 4, "eta": 1, "max_depth": 3}
    run = train(dataset, instances=2, rounds=500, params=params, yes=True, **backend)
    status, predicted = run.to_dict(), predict(run, x)
    assert status["rounds"] == status["best_round"] + 4 < 500
    assert xgboost.Booster(model_file=run.model).num_boosted_rounds() == status["best_round"]
    if task == "binary":
        name, expected = "logloss", -np.log(np.where(labels, predicted, 1 - predicted)).mean()
    else:
        name, expected = "rmse", np.sqrt(np.mean((predicted - labels) ** 2))
    assert run.metrics[f"validation-{name}"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("backend", slow_except(BACKENDS, "local"), indirect=True)
def test_a_factor_and_replication_multiply_the_rows(backend):
    options = {"factor": 3, "distribution": "replicated", "rounds": 1, "yes": True}
    status = train(dataset_for(shards=2), instances=2, **options, **backend).to_dict()
    assert [use["rows"] for use in status["workers"]] == [6000, 6000]


@pytest.mark.slow
def test_a_detached_run_is_listed_followed_and_stopped_from_other_processes(backend):
    dataset_for()
    run = cli_json("train", "--detach", "--instances", 2, "--rounds", 10**6, *flags(backend))["run"]
    eventually(lambda: Run(run).to_dict()["rounds"])
    assert "running: round" in cli("status", run).stdout
    assert "train-logloss" in cli("logs", run).stdout
    assert cli_json("stop", run)["state"] == "stopped"
    assert cli_json("stop", run)["reason"] == "stopped on request"
    assert cli_json("status", run)["model"] is None
    assert [(each["run"], each["state"]) for each in cli_json("runs")["runs"]] == [(run, "stopped")]
    with pytest.raises(RunFailed):
        Run(run).wait()


@pytest.mark.slow
def test_following_logs_prints_each_line_once_and_ends_with_the_run(backend):
    run = train(dataset_for(), instances=2, rounds=70, detach=True, yes=True, **backend)
    followed = cli("logs", run.id, "--follow").stdout
    assert sorted(followed.splitlines()) == sorted(run.logs().splitlines())
    assert followed.count("train-logloss") == 70
    assert {line[:3] for line in followed.splitlines()} == {"[0]", "[1]"}


@pytest.mark.slow
def test_a_sweep_gives_a_study_that_can_be_reported_again(backend):
    study = sweep(dataset_for(), instances=[1, 2], rounds=2, yes=True, **backend)
    assert [run.state for run in study.runs] == ["completed"] * 2
    Path(study.report).unlink()
    assert cli_json("report", study.id)["recommendation"] == Study(study.id).recommendation
    assert Path(study.report).is_file()
