"""A search's worker, run in this process."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import xgboost

from gbdtlaunch.api.launching import plan_tuning
from gbdtlaunch.runtime.job import Job
from gbdtlaunch.runtime.run_directory import RunDirectory
from gbdtlaunch.runtime.supervise.reporter import Reporter
from gbdtlaunch.runtime.training import checkpoint
from gbdtlaunch.runtime.training.search import trials, worker
from gbdtlaunch.runtime.training.search.coordinator import Coordinator
from tests.support import dataset_for, learnable, write_table

SINGLE = {"average": 1, "refit": False}


def job_of(data, **options):
    return Job.from_dict(plan_tuning(data, None, {"threads": 1, **options}).request)


def run(job):
    """The worker's report, and its model."""
    reporter = Reporter(directory := RunDirectory(job.storage), 0)
    try:
        reporter.event("started")
        worker.run_search(job, 0, directory, reporter)
    finally:
        reporter.close()
    return directory.read_report(0), xgboost.Booster(model_file=directory.model)


def matrix_of(channel):
    rows = np.vstack([np.loadtxt(shard.uri, delimiter=",") for shard in channel.shards])
    return xgboost.DMatrix(rows[:, 1:], rows[:, 0])


def test_cross_validation_agrees_with_xgboost_on_each_fold_and_ends_on_all_the_rows():
    labels, x = learnable("regression", rows=600)
    table = write_table(labels, x.round(1))  # with a bin for each value, any binning is the same
    job = job_of(table, trials=1, folds=3, rounds=60, shards=2, params={"max_depth": 2})
    report, model = run(job)
    curves = []
    for fold in job.search.folds:
        evals, scores = [(matrix_of(fold.validation), "v")], {}
        params = {"max_depth": 2, "nthread": 1}
        xgboost.train(
            params, matrix_of(fold.train), 60, evals=evals, evals_result=scores, verbose_eval=False
        )
        curves.append(scores["v"]["rmse"])
    [trial], best = report.trials, np.argmin(np.mean(curves, axis=0))
    assert trial["folds"] == pytest.approx(np.array(curves)[:, best], rel=1e-3)
    assert trial["value"] == pytest.approx(np.mean(trial["folds"]))
    assert trial["spread"] == pytest.approx(np.std(trial["folds"], ddof=1))
    assert trial["rounds"] == best + 1 == model.num_boosted_rounds()
    assert (job.train.rows, list(report.history)) == (600, ["train-rmse"])


@pytest.mark.parametrize(("metric", "best_of"), [("logloss", min), ("auc", max)])
def test_hopeless_trials_are_pruned_and_the_data_is_loaded_once(metric, best_of, monkeypatch):
    loads, load = [], trials.load
    monkeypatch.setattr(trials, "load", lambda *given: loads.append(given) or load(*given))
    options = {"trials": 12, "rounds": 60, "params": {"eval_metric": metric}, **SINGLE}
    space = {"eta": "0.0001:0.5:log", "max_depth": "1:4"}
    report, model = run(job_of(dataset_for(rows=600, validation=0.3), space=space, **options))
    completed = [trial for trial in report.trials if trial["state"] == "completed"]
    pruned = [trial for trial in report.trials if trial["state"] == "pruned"]
    best = best_of(completed, key=lambda trial: trial["value"])
    assert pruned
    assert all(trial["rounds"] < 60 for trial in pruned)
    assert report.history[f"validation-{metric}"][report.best_round - 1] == best["value"]
    assert (model.num_boosted_rounds(), len(loads)) == (best["rounds"], 1)


@pytest.mark.parametrize(("metric", "bad", "good"), [("logloss", 0.6, 0.4), ("auc", 0.4, 0.6)])
def test_a_resumed_search_prunes_by_the_earlier_trials_in_either_direction(metric, bad, good):
    options = {"space": {"eta": "0.1:1"}, "params": {"eval_metric": metric}, **SINGLE}
    job = job_of(dataset_for(rows=300, validation=0.3), trials=6, **options)
    completed = {"params": {"eta": 0.3}, "state": "completed", "value": 0.5, "seconds": 0}
    ended = [completed] * 3 + [completed | {"state": "failed", "value": None}]
    earlier = [trial | {"number": number} for number, trial in enumerate(ended)]
    directory = RunDirectory(job.storage)
    with closing(Reporter(directory, 0)) as reporter:
        reporter.event("started")
        stopped = checkpoint.Checkpoint(bytearray(), {}, trials=earlier)
        checkpoint.save(directory.checkpoint, job, stopped)
        call = Coordinator(job, directory, reporter).call
        for hope, ending in ((bad, {"state": "pruned"}), (good, None)):
            number = call("next_trial")["number"]
            assert call("early_end", number, None, 0) is None  # too early to tell
            assert call("early_end", number, hope, 0) == ending


def test_a_trial_that_starts_slowly_and_ends_best_is_not_pruned():
    """Stumps are far behind deep trees for a long time, and then fit an additive label better."""
    random = np.random.default_rng(0)
    x = random.normal(size=(600, 8))
    table = write_table(x.sum(axis=1) + random.normal(scale=0.3, size=600), x)
    portfolio = [{"max_depth": depth} for depth in (5, 7, 8, 1)]
    options = {"space": {"max_depth": "1:8"}, "set": {"tune.portfolio": portfolio}, **SINGLE}
    report, _ = run(job_of(table, validation=0.3, trials=5, shards=1, rounds=300, **options))
    assert [trial["params"]["max_depth"] for trial in report.trials] == [6, 5, 7, 8, 1]
    assert report.chosen["trials"] == [4]


@pytest.mark.parametrize("held_out", [{"validation": 0.3}, {"folds": 2}])
def test_a_restart_trains_the_lost_finalists_again_and_gives_the_same_average(held_out, capsys):
    options = {"space": {"seed": "1:99"}, "params": {"subsample": 0.3, "eta": 1}, **held_out}
    job = job_of(write_table(*learnable(rows=2000)), trials=4, rounds=20, shards=1, **options)
    first, model = run(job)
    assert len(first.chosen["trials"]) == 4
    assert model.num_boosted_rounds() == sum(first.chosen["rounds"])
    assert "again" not in capsys.readouterr().out
    again, same = run(job)
    assert "again, for its model" in capsys.readouterr().out
    assert (again.chosen, same.get_dump()) == (first.chosen, model.get_dump())
    late, _ = run(replace(job, search=replace(job.search, seconds=1e-9)))
    assert late.chosen["trials"] == first.chosen["trials"][:1]


@pytest.mark.parametrize(
    "options",
    [
        {"space": {"eta": "1e-5,0.3"}, "params": {"eta": 0.3}},  # the average is the worse
        {"space": {"max_bin": "16,64"}},
        {"space": {"rate_drop": "0.1:0.2"}, "params": {"booster": "dart"}},
    ],
)
def test_the_best_trial_stands_alone_if_others_would_spoil_it_or_cannot_be_joined(options):
    job = job_of(dataset_for(rows=300, validation=0.3, shards=1), trials=3, rounds=5, **options)
    report, model = run(job)
    best = min(report.trials, key=lambda trial: trial["value"])
    assert (report.chosen["trials"], report.chosen["value"]) == ([best["number"]], best["value"])
    assert model.num_boosted_rounds() == report.chosen["rounds"][0]


@pytest.mark.parametrize(
    ("options", "goes_on"), [({"refit": False}, True), ({"average": 1}, True), ({}, False)]
)
def test_time_is_kept_for_refitting_every_finalist(options, goes_on):
    """Each trial takes 3,000 s of 10,000, and 1.56 times that to refit. None has really passed."""
    dataset = dataset_for(rows=100, validation=0.2, shards=1)
    job = job_of(dataset, max_runtime=12_500, **options)
    reporter = Reporter(directory := RunDirectory(job.storage), 0)
    coordinator = Coordinator(job, directory, reporter)
    for value in (0.3, 0.4, 0.5):
        result = {"state": "completed", "value": value, "rounds": 1, "seconds": 3000}
        coordinator.call("finish", coordinator.call("next_trial")["number"], result, None)
    reporter.close()
    assert bool(coordinator.call("next_trial")) == goes_on


def test_a_trial_that_diverges_is_recorded_and_the_search_goes_on():
    """A huge alpha leaves the predictions at -100, whose logarithm is no number."""
    x = np.arange(800) % 2
    pl.DataFrame({"y": x * 1000 + np.arange(800) % 3 + 5.5, "x": x}).write_csv("data.csv")
    params = {"eta": 1, "base_score": -100, "eval_metric": "rmsle"}
    options = {"validation": "data.csv", "space": {"alpha": 1e9}, "rounds": 3, "shards": 1}
    report, _ = run(job_of("data.csv", trials=3, params=params, **options))
    assert [trial["state"] for trial in report.trials] == ["completed", "failed", "failed"]
    assert report.trials[1]["reason"] == "validation-rmsle is not a finite number"


def test_a_trial_that_xgboost_refuses_is_recorded_and_a_search_of_only_those_fails():
    job = job_of(dataset_for(rows=100, validation=0.3), trials=3, rounds=3)
    broken = replace(job, params=job.params | {"max_depth": -1})
    report, _ = run(broken)  # only the first trial keeps that value
    assert [trial["state"] for trial in report.trials] == ["failed", "completed", "completed"]
    assert report.trials[0]["reason"].startswith("XGBoostError: value -1 for Parameter max_depth")
    with pytest.raises(RuntimeError, match="no trial has completed"):
        run(replace(broken, storage="other", search=replace(job.search, trials=1)))


def test_a_search_that_is_out_of_time_ends_with_the_best_so_far():
    job = job_of(dataset_for(rows=100, validation=0.3), rounds=3, max_runtime=100)
    assert job.search.seconds == 80
    report, model = run(replace(job, search=replace(job.search, seconds=1e-9)))
    [trial] = report.trials
    assert (trial["state"], trial["rounds"]) == ("completed", model.num_boosted_rounds())


@pytest.mark.parametrize("held_out", [{"validation": 0.3, "refit": False}, {"folds": 2}])
def test_a_first_trial_that_outlasts_the_time_still_gives_a_model(held_out):
    options = {"rounds": 500, "params": {"early_stopping_rounds": 500}, "max_runtime": 100}
    job = job_of(write_table(*learnable(rows=100)), **held_out, **options)
    report, model = run(replace(job, search=replace(job.search, seconds=1e-9)))
    [trial] = report.trials
    assert (trial["state"], trial["rounds"]) == ("completed", model.num_boosted_rounds())
    assert trial["rounds"] <= 4
    assert "runtime limit" in trial["reason"]


def test_the_time_of_an_attempt_in_which_no_trial_ended_counts():
    job = job_of(dataset_for(rows=100, validation=0.3), trials=3, rounds=3, max_runtime=100_000)
    RunDirectory(job.storage).add_restart("worker 0 was killed", job.search.seconds)
    assert len(run(job)[0].trials) == 1


def test_a_restart_has_only_the_time_that_is_left_and_a_new_launch_has_all():
    job = job_of(dataset_for(rows=100, validation=0.3), trials=3, rounds=3, max_runtime=100_000)

    def trials_after(**changes):
        return run(replace(job, search=replace(job.search, **changes)))[0].trials

    kept = trials_after(startup_seconds=job.search.seconds)
    assert len(kept) == 1
    assert trials_after() == kept
    assert len(trials_after(launch=2)) == 3


def test_another_max_bin_is_binned_anew():
    dataset, options = dataset_for(rows=300, validation=0.3), {"rounds": 5}
    searched, _ = run(job_of(dataset, trials=2, space={"max_bin": 2}, **options))
    direct, _ = run(job_of(dataset, trials=1, params={"max_bin": 2}, **options))
    assert searched.trials[0]["value"] != searched.trials[1]["value"] == direct.trials[0]["value"]


def test_a_trial_that_killed_its_worker_is_not_drawn_again():
    job = job_of(dataset_for(rows=100, validation=0.3), trials=3)
    job, directory = replace(job, instances=2), RunDirectory(job.storage)

    def first_drawn(launch=1):
        reporter = Reporter(directory, 0)
        again = replace(job, search=replace(job.search, launch=launch))
        coordinator = Coordinator(again, directory, reporter)
        reporter.close()
        return [coordinator.call("next_trial") for _ in range(2)][1]["changes"]["eta"]

    drawn = [first_drawn(), first_drawn(launch=2)]
    assert first_drawn() == drawn[0] == job.search.portfolio[0]["eta"]
    for _ in range(2):
        directory.add_restart("worker 0 was killed", 1)
        drawn.append(first_drawn())
    assert len(set(drawn)) == 4
