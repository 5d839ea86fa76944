"""`--refit` trains again on the validation rows, and nothing takes them for held out afterwards."""

import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost

import gbdtlaunch
from gbdtlaunch.api.launching import plan_replay, plan_tuning
from gbdtlaunch.config.file import dump_config
from gbdtlaunch.jobs.estimates.memory import peak_memory
from gbdtlaunch.runtime.job import Job
from gbdtlaunch.runtime.profile.stored import ATTRIBUTE as PROFILE
from gbdtlaunch.runtime.profile.stored import Profile
from gbdtlaunch.runtime.refit import refit_job
from gbdtlaunch.runtime.run_directory import BEFORE_REFIT, SAMPLE, RunDirectory
from gbdtlaunch.runtime.training import checkpoint
from gbdtlaunch.tracking.entries import run_entry
from tests.backends.sagemaker.fixtures import STACK
from tests.runtime.in_process import run_in_process
from tests.support import dataset_for, eventually, learnable, predict, refusal, write

STOPPING = {"max_depth": 3, "early_stopping_rounds": 3}
SAMPLED = {"max_depth": 3, "subsample": 0.7, "colsample_bynode": 0.7}
BY_DAY = {"validation": 0.2, "split_by": "day", "drop": "day", "shards": 2}


def sales(seed=0, rows=2000):
    """Two shops open in the last fifth of the days, one dear and one cheap."""
    random = np.random.default_rng(seed)
    day, size = np.arange(rows) * 100 // rows, random.normal(size=rows).round(4)
    shop = np.where(day < 80, random.choice(["a", "b"], rows), random.choice(["c", "d"], rows))
    label = size + 5 * (shop == "c") - 5 * (shop == "d") + random.normal(scale=0.5, size=rows)
    return pd.DataFrame({"label": label.round(4), "day": day, "size": size, "shop": shop})


def trained(data, name="model.ubj", **options):
    """The worker's report, and the file of a model that was trained in this process."""
    plan = gbdtlaunch.plan(data, threads=1, **options)
    plan.files.write(SAMPLE, plan.dataset.sample(None))
    if id_tables := plan.dataset.id_tables():
        plan.files.write("id-tables.json", id_tables)
    report, _ = run_in_process(plan)
    (directory := RunDirectory(plan.request["storage"])).attach_id_tables()
    return report, shutil.copy(directory.model, name)


def margins(model, features):
    booster = xgboost.Booster(model_file=model)
    return booster.inplace_predict(features, predict_type="margin", validate_features=False)


def test_the_model_is_that_of_all_the_rows_and_the_scores_are_those_of_the_first_training():
    # With few values the bins are exact, so the order of the rows does not matter.
    table = sales().assign(size=lambda t: t["size"].round(1)).drop(columns="shop")
    plain, _ = trained(table, validation=0.25, params=STOPPING)
    report, refitted = trained(table, "refitted.ubj", validation=0.25, params=STOPPING, refit=True)
    assert (report.history, report.best_round) == (plain.history, plain.best_round)
    rounds = round(plain.best_round * 2000 / 1500)
    assert report.refit == {"rows": 2000, "rounds": rounds, "rounds_done": rounds}
    features = table[["day", "size"]].to_numpy(np.float32)
    whole = xgboost.train({"max_depth": 3}, xgboost.DMatrix(features, table["label"]), rounds)
    assert margins(refitted, features) == pytest.approx(whole.inplace_predict(features), abs=1e-4)


@pytest.mark.parametrize("validation_shards", [4, 3])
def test_each_row_is_read_once_and_the_rounds_stay_within_their_limit(validation_shards):
    job = Job.from_dict(
        gbdtlaunch.plan(dataset_for(validation=0.2, shards=4), instances=2, rounds=50).request
    )
    if validation_shards == 3:  # every worker then scores all of them
        shards = job.validation.shards[:3]
        job = replace(job, validation=replace(job.train, shards=shards, assignment=[[0, 1, 2]] * 2))
    first, second = refit_job(job, None).train.assignment
    assert sorted(first + second) == list(range(4 + validation_shards))
    assert [refit_job(job, best).rounds for best in (None, 1, 49)] == [50, 1, 50]


def test_categories_of_the_newest_rows_are_learned_and_the_gap_is_reported():
    newest = sales(1).query("day >= 80")
    _, plain = trained(sales(), "plain.ubj", rounds=20, **BY_DAY)
    _, refitted = trained(sales(), rounds=20, refit=True, **BY_DAY)
    assert gbdtlaunch.predict(plain, newest).scores["rmse"] > 4
    assert gbdtlaunch.predict(refitted, newest).scores["rmse"] < 0.7

    table = sales()
    table.loc[table["day"] == 79, "shop"] = "only in the gap"
    plan = gbdtlaunch.plan(table, gap=2, refit=True, **BY_DAY)
    assert plan.dataset.manifest.encoding.inputs[-1].categories == ["a", "b", "c", "d"]
    assert any("refit leaves out the 40 rows in the gap" in each for each in plan.notices)


def test_a_table_with_no_new_category_gives_the_dataset_of_shard():
    table = sales().assign(shop=lambda t: t["shop"].replace({"c": "a", "d": "b"}))
    dataset = gbdtlaunch.plan(table, refit=True, **BY_DAY).dataset
    assert "for_refit" not in dataset.manifest.command
    assert dataset.id == gbdtlaunch.plan(table, rounds=5, **BY_DAY).dataset.id


@pytest.mark.parametrize("types", [None, {"shop": "target"}])
def test_a_comparison_refuses_the_validation_rows_of_a_refitted_model(types):
    options = {"rounds": 3, "validation": sales(1, 500), "types": types, "shards": 2}
    _, plain = trained(sales(), "plain.ubj", **options)
    _, refitted = trained(sales(), refit=True, **options)
    refused = refusal(gbdtlaunch.evaluate, plain, sales(1, 500), against=refitted)
    assert (refused.place, "about 100% of these rows" in refused.cause) == (refitted, True)
    assert gbdtlaunch.evaluate(plain, sales(2, 500), against=refitted).to_dict()["verdict"]


def test_the_profile_has_the_validation_rows_and_held_out_predictions_from_before_the_refit():
    def profile(**options):
        options |= {"validation": sales(1, 500), "drop": "shop", "shards": 2}
        _, model = trained(sales(), rounds=10, **options)
        return Profile.from_json(xgboost.Booster(model_file=model).attr(PROFILE))

    plain, refitted = profile(), profile(refit=True)
    assert (plain.training_rows, refitted.training_rows) == (2000, 2500)
    assert sum(refitted.outputs[0].trained.counts) == 2500
    assert refitted.blanked == plain.blanked == [0]  # the day still counts as a clock
    assert refitted.outputs[0].held_out.cuts == plain.outputs[0].held_out.cuts


def test_a_child_of_a_refitted_model_does_not_take_its_validation_rows_for_fresh():
    dataset = dataset_for(rows=600, validation=0.3)
    _, plain = trained(dataset, "plain.ubj", rounds=2)
    _, refitted = trained(dataset, rounds=2, refit=True)
    assert not gbdtlaunch.plan(dataset, from_=plain, calibrate=True).record.notices
    assert BEFORE_REFIT in refusal(gbdtlaunch.plan, dataset, from_=refitted, calibrate=True).remedy
    [notice] = gbdtlaunch.plan(dataset, from_=refitted).record.notices
    assert "100% of the validation rows" in notice


@pytest.mark.parametrize(
    ("sharding", "options", "cause"),
    [
        ({}, {}, "requires validation rows"),
        ({"validation": 0.3}, {"threshold": "f1"}, "has not trained on"),
        ({"validation": 0.3}, {"calibrate": True}, "has not trained on"),
        ({"validation": 0.3, "sample_negatives": 0.5}, {}, "--sample-negatives implies"),
        ({"validation": 0.3}, {"experts": 2}, "--experts does not support"),
    ],
)
def test_a_refit_that_cannot_be_honest_is_refused(sharding, options, cause):
    dataset = dataset_for(rows=300, **sharding)
    refused = refusal(gbdtlaunch.plan, dataset, refit=True, rounds=3, **options)
    assert (refused.place, cause in refused.cause) == ("--refit", True)


def test_a_search_refits_by_default_only_on_a_fraction_that_chooses_no_threshold():
    table = sales().assign(label=lambda t: (t["label"] > 0) * 1)

    def search(**options):
        return plan_tuning(table, 1, {"shards": 2, **options}).plan

    assert search(validation=0.2, split_by="day").request["refit"]
    assert search(validation=0.2, threshold=0.3).request["refit"]
    assert search(validation=table[:300], refit=True).request["refit"]
    assert not search(validation=table[:300]).request["refit"]
    assert not search(validation_where="day > 70").request["refit"]
    skipped = search(validation=0.2, threshold="f1")
    assert not skipped.request["refit"]
    assert any("not refitted" in each for each in skipped.notices)
    assert refusal(search, folds=2, refit=False).place == "--no-refit"


def test_a_refitted_config_takes_a_dataset_with_no_validation_rows():
    refitted = gbdtlaunch.plan(dataset_for(rows=300, validation=0.3), rounds=3, refit=True)
    config = write(dump_config(refitted.spec), "saved.yaml")
    again = plan_replay(config, dataset_for(rows=200), None, {})
    assert (again.dataset.rows, again.request["refit"]) == (200, False)


def test_a_refit_needs_script_mode(aws):
    options = {"backend": "sagemaker", "stack": STACK, "rounds": 3}
    dataset = dataset_for(rows=300, validation=0.3)
    assert gbdtlaunch.plan(dataset, **options).to_dict()["mode"] == "builtin"
    assert gbdtlaunch.plan(dataset, refit=True, **options).to_dict()["mode"] == "script"
    refused = refusal(gbdtlaunch.plan, dataset, refit=True, mode="builtin", **options)
    assert refused.place == "--refit"


def test_the_estimates_cover_the_refit():
    dataset = dataset_for(validation=0.5)
    plans = [gbdtlaunch.plan(dataset, rounds=20, refit=each) for each in (False, True)]
    assert plans[1].facts()["Refit"] == "then on all 2,000 rows, for 20 rounds"
    large = {"rows": 10**7, "validation_rows": 10**7}
    plain, refitted = (
        peak_memory(plan.record.workload.model_copy(update=large), plan.record.resources).value
        for plan in plans
    )
    assert refitted > 1.1 * plain
    plain, refitted = (
        gbdtlaunch.advise(dataset, rounds=20, instances=[1], refit=each).options[0]
        for each in (False, True)
    )
    assert refitted["train_seconds"] > 1.5 * plain["train_seconds"]


def test_a_checkpoint_of_a_refit_with_other_settings_is_not_continued(eager_checkpoints):
    plan = gbdtlaunch.plan(dataset_for(rows=300, validation=0.3), rounds=4, refit=True)
    undisturbed = run_in_process(plan)[1].save_raw("ubj")
    job = Job.from_dict(plan.request)
    saved = checkpoint.load(path := RunDirectory(job.storage).checkpoint, job)
    # The first stage's model stands in for the refit of another trial.
    other = replace(saved.refit, params={"eta": 1}, checkpoint=replace(saved, refit=None))
    checkpoint.save(path, job, replace(saved, refit=other))
    assert run_in_process(plan)[1].save_raw("ubj") == undisturbed


def test_a_run_gives_one_workers_model_and_says_that_its_scores_are_from_before(our_worker):
    options = {"rounds": 30, "params": SAMPLED | STOPPING | {"eta": 0.9}, "refit": True}
    dataset, features = dataset_for(validation=0.25), learnable(rows=200, seed=1)[1]
    report, alone = trained(dataset, **options)
    run = gbdtlaunch.train(dataset, instances=2, yes=True, **options, **our_worker)
    assert np.array_equal(predict(run, features, output_margin=True), margins(alone, features))

    document = run.to_dict()
    assert (document["refit"], document["best_round"]) == (report.refit, report.best_round)
    assert document["rows_verified"]
    assert "before the refit" in run.facts()["Metrics"]
    assert run_entry(run, run.status()).tags["gbdtlaunch.metrics"] == "before the refit"
    page = Path(gbdtlaunch.report(run).path).read_text()
    scores = page.partition("Validation scores, before the refit")[2].partition("</dl>")[0]
    assert f"{run.metrics['validation-logloss']:.4f}"[:5] in scores
    profile = Profile.from_json(gbdtlaunch.load(run).booster.attr(PROFILE))
    assert (profile.training_rows, bool(profile.outputs[0].held_out)) == (2000, True)


@pytest.mark.slow
def test_classes_are_refitted_as_one_worker_would_and_replay_repeats_it():
    sales().assign(label=lambda t: np.digitize(t["label"], [-1, 1])).to_csv("t.csv", index=False)
    options = {"rounds": 4, "params": SAMPLED, "distribution": "classes", **BY_DAY}
    run = gbdtlaunch.train("t.csv", instances=2, refit=True, **options)
    _, alone = trained("t.csv", refit=True, **options)
    shutil.rmtree(run.record.dataset)
    again = gbdtlaunch.replay(run, instances=1)
    assert again.record.dataset_id == run.record.dataset_id
    first, *others = (gbdtlaunch.predict(m, "t.csv").to_dicts() for m in (alone, run, again))
    assert others == [first, first]
    difference = gbdtlaunch.diff(run, gbdtlaunch.replay(run, instances=1, refit=False, rounds=2))
    assert difference.results["refit.rounds"] == (4, None)
    assert "From before the refit" in difference.notices[0]


@pytest.mark.slow
@pytest.mark.parametrize("our_worker", ["local", "script"], indirect=True)
def test_a_refit_outlives_a_lost_worker_and_a_stop(our_worker, held_after, eager_checkpoints):
    options = {"rounds": 8, "params": SAMPLED, "refit": True}
    dataset, features = dataset_for(rows=600, validation=0.25), learnable(rows=200, seed=1)[1]
    report, alone = trained(dataset, **options)

    def has_refitted(rounds):
        return (refit := run.status().refit) and refit.rounds_done >= rounds

    with held_after(3, of="refit round"):
        run = gbdtlaunch.plan(dataset, instances=2, retries=1, **options, **our_worker).submit(
            yes=True
        )
        eventually(lambda: has_refitted(3))
        os.kill(run.status().workers[1].pid, signal.SIGKILL)
        eventually(lambda: "checkpoint of refit round" in run.logs() and has_refitted(3))
        run.stop()
    resumed = gbdtlaunch.resume(run.id, instances=1, yes=True)
    assert np.array_equal(predict(resumed, features, output_margin=True), margins(alone, features))
    assert resumed.metrics == pytest.approx({k: v[-1] for k, v in report.history.items()})


@pytest.mark.slow
def test_another_workspace_reports_on_a_refitted_run_in_a_bucket(minio, monkeypatch, tmp_path):
    options = {"rounds": 3, "types": {"shop": "target"}, **BY_DAY}
    run = gbdtlaunch.train(sales(), to=minio.root, refit=True, **options)
    monkeypatch.setenv("GBDTLAUNCH_HOME", str(tmp_path / "other"))
    report = gbdtlaunch.report(run.id, to=minio.root)
    assert not report.notices
    assert "residuals" in report.figures()


@pytest.mark.slow
def test_the_preset_outlives_a_worker_lost_before_its_refit(
    our_worker, held_after, eager_checkpoints
):
    options = {"preset": "auto", "rounds": 12}
    dataset, features = dataset_for(rows=600), learnable(rows=200, seed=1)[1]
    report, alone = trained(dataset, **options)
    cluster = {"instances": 2, "retries": 1, **our_worker}
    with held_after(3):
        run = gbdtlaunch.plan(dataset, **options, **cluster).submit(yes=True)
        eventually(lambda: run.status().rounds >= 3)
        os.kill(run.status().workers[1].pid, signal.SIGKILL)
        eventually(lambda: "checkpoint of round" in run.logs())
    assert run.wait().to_dict()["refit"] == report.refit
    assert report.refit["rows"] == 600
    assert np.array_equal(predict(run, features, output_margin=True), margins(alone, features))


@pytest.mark.slow
def test_a_search_that_is_stopped_in_its_refit_goes_on_from_there(held_after, eager_checkpoints):
    noisy = {"space": {"seed": "1:99"}, "params": {"subsample": 0.3, "eta": 1}}
    options = {"trials": 4, "rounds": 8, **noisy}
    dataset, features = dataset_for(rows=600, validation=0.25), learnable(rows=200, seed=1)[1]
    undisturbed = gbdtlaunch.tune(dataset, **options).best
    with held_after(3, of="refit round"):
        search = gbdtlaunch.tune(dataset, detach=True, **options)
        eventually(lambda: (refit := search.run.status().refit) and refit.rounds_done >= 3)
        search.run.stop()
    resumed = gbdtlaunch.resume(search.id).best
    assert "checkpoint of refit round" in resumed.logs()
    assert resumed.to_dict()["members"]
    assert resumed.metrics == pytest.approx(undisturbed.metrics)
    assert np.array_equal(predict(resumed, features), predict(undisturbed, features))
