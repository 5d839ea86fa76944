"""A search is one job of our worker, on every backend."""

import os
import signal

import pytest
import xgboost

from gbdtlaunch import Search, replay, resume, tune
from gbdtlaunch.api.cleaning import plan_cleaning
from gbdtlaunch.api.launching import plan_tuning
from tests.backends.sagemaker.fixtures import STACK
from tests.support import (
    dataset_for,
    eventually,
    interruptible,
    learnable,
    predict,
    refusal,
    write_table,
)

SAGEMAKER = {"backend": "sagemaker", "stack": STACK}
# Trials that differ by chance alone, so that their average is the better. The seeds are listed, as
# a restart changes the draws, and a lucky seed can beat the average.
NOISY = {"space": {"seed": [3, 55, 60, 71]}, "params": {"subsample": 0.3, "eta": 1}}
X = learnable(rows=100, seed=3)[1]


def table():
    return write_table(*learnable(rows=400))


def rounds_of(search):
    return xgboost.Booster(model_file=search.best.model).num_boosted_rounds()


def numbers(search):
    return [trial["number"] for trial in search.trials]


@pytest.mark.slow
def test_a_search_with_folds_outlives_a_lost_worker(our_worker, held_after):
    options = {"folds": 2, "trials": 6, "rounds": 8, "shards": 3, "yes": True, **our_worker}
    with held_after(2):
        search = tune(table(), instances=2, detach=True, **options)
        # No trial after the third is let through, so neither worker runs out of trials.
        kept = eventually(lambda: len(search.trials) >= 2 and search.trials)
        victim = eventually(lambda: search.run.status().workers[1].pid)
        os.kill(victim, signal.SIGKILL)
    document = search.wait().to_dict()
    assert numbers(search) == list(range(6))
    assert all(trial in search.trials for trial in kept)
    assert all(len(trial["folds"]) == 2 for trial in search.trials)
    assert f"worker 1 (pid {victim})" in " ".join(document["notices"])
    assert document["best"]["rows_verified"]
    rounds = search.trials[document["best_trial"]]["rounds"]
    members = document["best"]["members"] or [{"rounds": rounds}]
    assert rounds_of(search) == sum(member["rounds"] for member in members)
    assert f"rounds: {rounds}\n" in (search.best.folder / "config.yaml").read_text()


@pytest.mark.slow
def test_ctrl_c_keeps_the_trials_and_resume_runs_the_rest(held_after, workspace):
    with held_after(1):
        command = interruptible("tune", table(), "--validation", 0.3, "--trials", 9, "--rounds", 8)
        [record] = eventually(lambda: list(workspace.glob("runs/*/workers/0.json")))
        search = Search(record.parents[1].name.replace("run-", "study-"))
        kept = eventually(lambda: len(search.trials) == 2 and search.trials)
        assert not plan_cleaning()
        os.killpg(command.pid, signal.SIGINT)
        command.communicate()
    assert (command.returncode, search.state, search.best) == (130, "incomplete", None)
    assert f"gbdtlaunch resume {search.id}" in str(search)
    assert search.report
    resumed = resume(search.id, trials=5, instances=2)
    assert (resumed.id, numbers(resumed), resumed.trials[:2]) == (search.id, list(range(5)), kept)
    assert len({str(trial["params"]) for trial in resumed.trials}) == 5


@pytest.mark.slow
def test_distributed_trials_give_the_model_of_one_instance():
    options = {"trials": 4, "rounds": 8, **NOISY}
    search = tune(dataset_for(validation=0.3), instances=2, distribution="sharded", **options)
    assert [use["rows"] for use in search.best.to_dict()["workers"]] == [700, 700]
    assert len(search.average["members"]) == 4
    alone = replay(search.best, instances=1)
    assert predict(alone, X) == pytest.approx(predict(search.best, X), abs=1e-5)


@pytest.mark.slow
def test_an_isolated_script_mode_search_outlives_a_spot_interruption(aws):
    aws.fake.faults.interrupted = True
    options = {"validation": 0.3, "trials": 5, "rounds": 8, "shards": 1, "max_cost": 1, **NOISY}
    search = tune(table(), spot=True, network_isolation=True, **options, **SAGEMAKER)
    document = search.to_dict()
    assert (numbers(search), document["best"]["resumed"]) == (list(range(5)), True)
    assert rounds_of(search) == document["best"]["refit"]["rounds"]
    assert document["best"]["metrics"] == {"validation-logloss": search.average["value"]}


def test_on_sagemaker_a_search_is_one_job_under_one_cap_and_the_quota(aws):
    plan = plan_tuning(table(), 2, {"folds": 2, "shards": 1, "max_cost": 1, **SAGEMAKER}, True)
    assert 0.99 < plan.max_cost_usd <= 1
    assert plan.request["HyperParameters"]["sagemaker_program"]
    channels = {c["ChannelName"]: c["DataSource"] for c in plan.request["InputDataConfig"]}
    assert list(channels) == ["train", "code", "fold0", "fold1"]
    assert str(channels).count("FullyReplicated") == 4
    assert "fewer trials" in " ".join(plan.to_dict()["notices"])

    options = {"validation": 0.3, **SAGEMAKER}
    assert "quota is 0" in str(refusal(tune, table(), instance_type="ml.r5.xlarge", **options))
    assert "costs money" in refusal(tune, table(), **options).cause
    assert not aws.writes()
