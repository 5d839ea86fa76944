"""`tune` on this machine. One search serves most of the tests."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xgboost

import gbdtlaunch
from gbdtlaunch import Run, Search, Study, diff, replay, resume, shard, tune
from gbdtlaunch.api.cleaning import plan_cleaning
from gbdtlaunch.api.inventory import Overview
from gbdtlaunch.api.launching import plan_replay, plan_run, plan_tuning
from gbdtlaunch.common import machine
from gbdtlaunch.jobs.estimates.memory import peak_memory
from gbdtlaunch.runs.ending import open_store
from gbdtlaunch.runtime.job import Job
from gbdtlaunch.runtime.util import memory
from tests.support import (
    cli,
    dataset_for,
    learnable,
    predict,
    refusal,
    write,
    write_table,
)

X = learnable(rows=200, seed=3)[1]


def planned(data, instances=None, **options):
    return plan_tuning(data, instances, options, dry_run=True)


def search_of(plan):
    return Job.from_dict(plan.request).search


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    table = write_table(*learnable(rows=1000), folder / "data.csv")
    options = ["--validation", 0.3, "--shards", 3, "--instances", 2, "-p", "max_depth=1"]
    options += ["--space", "max_depth=3:6", "--space", "learning_rate=0.1:0.5:log"]
    options += ["--average", 1, "--no-refit"]
    done = cli("tune", table, "--trials", 8, *options, "--json", cwd=folder)
    return folder, json.loads(done.stdout)


@pytest.fixture
def document(searched, monkeypatch):
    monkeypatch.chdir(searched[0])
    return searched[1]


def test_the_first_trial_is_the_users_own_and_the_best_is_the_lowest(document):
    first, *others = trials = document["trials"]
    assert [trial["number"] for trial in trials] == list(range(8))
    assert (first["params"], first["state"]) == ({"max_depth": 1, "eta": 0.3}, "completed")
    assert all(3 <= trial["params"]["max_depth"] <= 6 for trial in others)
    assert all(0 < trial["rounds"] < 1000 and trial["seconds"] > 0 for trial in trials)
    best = min((t for t in trials if t["state"] == "completed"), key=lambda t: t["value"])
    assert best["value"] < first["value"]
    assert document["best_trial"] == best["number"]
    run = document["best"]
    assert run["metrics"] == {"validation-logloss": best["value"]}
    assert (run["best_round"], run["rows_verified"]) == (best["rounds"], True)
    assert xgboost.Booster(model_file=run["model"]).num_boosted_rounds() == best["rounds"]
    assert "to choose the best trial" in " ".join(run["notices"])


def test_each_worker_loads_once(document):
    lines = Search(document["study"]).run.logs().splitlines()
    assert sorted(line for line in lines if line.endswith("loaded")) == ["[0] loaded", "[1] loaded"]


def test_the_best_run_predicts_reports_and_replays_to_the_same_model(document, tmp_path):
    best = Search(document["study"]).best
    assert gbdtlaunch.predict(best, "data.csv").rows == 1000
    assert "to choose the best trial" in Path(gbdtlaunch.report(best).path).read_text()
    again = replay(best, to=str(tmp_path))
    assert (type(again), again.record.cluster.instances) == (Run, 1)
    assert predict(again, X) == pytest.approx(predict(best, X), abs=1e-6)
    assert not [key for key in diff(best, again).settings if key.startswith("model.")]
    (Path(".gbdtlaunch/runs") / again.id).unlink()


def test_a_search_shows_as_a_table_a_frame_and_a_page(document):
    search = Search(document["study"])
    assert search.best_params == document["trials"][document["best_trial"]]["params"]
    frame = search.to_pandas()
    assert frame["eta"].tolist() == [trial["params"]["eta"] for trial in search.trials]
    stored = pl.read_csv(search.folder / "trials.csv")
    assert stored["value"].to_list() == frame["value"].tolist()
    assert list(search.figures()) == ["history", "max_depth", "eta"]
    page = Path(search.report).read_text()
    assert (page.count("<img"), "What mattered most" in page) == (3, True)
    for shown in (page, str(search), search._repr_html_()):
        assert f"Trial {document['best_trial']} is the best" in shown
        assert "was used to choose" in shown


def test_the_other_commands_know_a_search(document):
    name = document["study"]
    assert Overview(open_store()).to_dict()["studies"] == [name]
    for subject in (name, document["run"]):
        assert resume(subject).to_dict() == document
    assert "incomplete" in refusal(resume, name, trials=20).cause
    assert "Search(" in refusal(Study, name).remedy
    assert "its best run" in refusal(gbdtlaunch.predict, name, "data.csv").remedy
    assert search_of(plan_replay(name, None, None, {})) == search_of(Search(name).run.record)


def test_clean_leaves_nothing_of_a_search(document, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path.cwd(), tmp_path / "copy"))
    plan_cleaning().delete()
    for collection in ("runs", "studies"):
        assert not [path for path in Path(".gbdtlaunch", collection).rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"space": {"eta": "1:0"}}, "must rise"),
        (
            {"space": {"max_leaves": "0,8"}, "params": {"tree_method": "exact"}},
            "--space max_leaves",
        ),
        ({"experts": 2}, "--experts"),
        ({"distribution": "classes"}, "--distribution classes"),
        ({"factor": 2}, "--factor"),
        ({"instances": "auto"}, "Give a number"),
        ({"backend": "sagemaker", "mode": "builtin"}, "--mode builtin"),
        ({"trials": 0}, "--trials"),
        ({"folds": 1}, "--folds"),
    ],
)
def test_what_cannot_work_is_refused_before_the_table_is_read(options, words, workspace):
    assert words in str(refusal(tune, "absent.csv", **options))
    assert not workspace.exists()


def test_without_validation_rows_a_small_table_is_cross_validated_and_others_set_some_aside():
    small = planned(write_table(*learnable(rows=300)), shards=1)
    assert len(search_of(small).folds) == 5
    assert "cross-validates with --folds 5" in " ".join(small.to_dict()["notices"])
    for plan, refits in [
        (planned("data.csv", shards=1, refit=False), False),
        (planned(write_table(*learnable(rows=2500)), shards=1), True),
        (planned(shard("data.csv", shards=1)), True),
    ]:
        job = Job.from_dict(plan.request)
        assert (job.search.folds, job.refit) == ([], refits)
        assert job.train.rows == pytest.approx(4 * job.validation.rows, abs=5)
        assert "The search set aside" in " ".join(plan.to_dict()["notices"])


def test_a_search_on_a_copy_replays_on_the_same_rows_once_its_dataset_has_gone(workspace):
    search = tune(shard(write_table(*learnable(rows=2500)), shards=1), trials=1, rounds=2)
    shutil.rmtree(workspace / "datasets")
    again = plan_replay(search.id, None, None, {}).plan
    shutil.rmtree(workspace / "datasets")
    for plan in (again, plan_replay(search.best.id, None, None, {})):
        assert (plan.dataset.id, plan.request["refit"]) == (search.best.record.dataset_id, True)


def test_a_table_that_can_spare_no_rows_is_refused_with_a_way_that_works(workspace):
    refused = refusal(tune, dataset_for(rows=100, shards=1), refit=False)
    assert refused.remedy == "Hold some out with --validation 0.2."  # --no-refit rules out folds
    assert not (workspace / "studies").exists()


def test_only_the_default_space_has_a_portfolio():
    dataset = dataset_for(rows=300, validation=0.3)
    usual = search_of(planned(dataset))
    assert usual.first["eta"] == 0.3 > usual.portfolio[0]["eta"]
    own = {k: v for k, v in usual.portfolio[0].items() if k not in ("grow_policy", "max_leaves")}
    assert search_of(planned(dataset, params=own)).portfolio == usual.portfolio[1:]
    assert not search_of(planned(dataset, space={"eta": "0.01:0.3"})).portfolio


@pytest.mark.parametrize(
    ("name", "params"),
    [("rate_drop", {"booster": "dart"}), ("tweedie_variance_power", {"objective": "reg:tweedie"})],
)
def test_a_parameter_is_searched_only_where_it_has_an_effect(name, params):
    dataset, space = dataset_for(rows=100, validation=0.3, task="regression"), {name: "1"}
    assert "is only for" in refusal(tune, dataset, space=space).cause
    assert planned(dataset, space=space, params=params).request


def test_a_choice_that_does_not_fit_the_table_is_refused(monkeypatch):
    monkeypatch.setattr(machine, "xgboost_version", lambda: (3, 3))
    table = pl.DataFrame({"label": [0, 1, 2] * 40, "colour": ["red", "blue"] * 60})
    space = {"multi_strategy": "one_output_per_tree,multi_output_tree"}
    refused = refusal(planned, shard(table, validation=0.3), space=space)
    assert "cannot split on categories" in refused.cause
    assert refused.place.startswith("--space multi_strategy=")


def test_a_single_trial_is_sized_by_its_own_parameters():
    dataset, params = dataset_for(rows=100, validation=0.3), {"max_depth": 2}
    plans = [planned(dataset, trials=trials, params=params) for trials in (1, 2)]
    assert [plan.plan.record.workload.depth for plan in plans] == [2, 10]


def test_a_space_with_fewer_combinations_than_trials_gets_a_notice():
    dataset, space = dataset_for(rows=100, validation=0.3), {"max_depth": "4,6,8"}
    plans = [planned(dataset, trials=trials, space=space) for trials in (3, 4)]
    assert ["may repeat" in str(plan.to_dict()["notices"]) for plan in plans] == [False, True]


def test_rounds_are_a_limit_and_the_first_trial_goes_as_far_as_train_would():
    dataset = dataset_for(rows=100, validation=0.3)
    for options, expected in [
        ({}, (1000, 20, 100)),
        ({"rounds": 30}, (30, 20, 30)),
        ({"params": {"n_estimators": 300, "early_stopping_rounds": 5}}, (300, 5, 0)),
        ({"params": {"booster": "dart"}}, (100, None, 0)),
    ]:
        job = Job.from_dict(planned(dataset, **options).request)
        assert (job.rounds, job.early_stopping_rounds, job.search.first_rounds) == expected


def test_instances_need_not_divide_the_shards_and_none_is_left_idle():
    dataset = dataset_for(rows=100, validation=0.3)
    plan = planned(dataset, 5, trials=3, params={"tree_method": "exact"})
    assert Job.from_dict(plan.request).train.assignment == [list(range(8))] * 3
    assert "so the search uses 3" in " ".join(plan.to_dict()["notices"])


def test_train_ignores_the_tune_section_of_a_config():
    write("tune: {trials: 7, space: {eta: '0.1:0.2', max_depth: [2, 4]}}", "gbdtlaunch.yaml")
    dataset = dataset_for(rows=100, validation=0.3)
    assert plan_run(dataset, None, {}).request["search"] is None
    space = {"eta": "0.1:0.2", "max_depth": "2,4"}
    assert planned(dataset).to_dict()["tune"] == {"trials": 7, "space": space, "average": 4}


def test_data_that_does_not_fit_one_instance_is_divided_and_the_plan_says_so(monkeypatch):
    dataset = dataset_for(rows=100, validation=0.3)
    apart = planned(dataset, 2)
    assert not search_of(apart).is_distributed

    def inflated(work, resources):
        rows = {"rows": work.rows * 10**6}
        return peak_memory(work.model_copy(update=rows), resources)

    monkeypatch.setattr("gbdtlaunch.runs.plan.peak_memory", inflated)
    monkeypatch.setattr(memory, "process_bytes", lambda: 2**30)
    divided = planned(dataset, 2)
    assert search_of(divided).is_distributed
    assert "each a distributed run" in str(divided)
    assert "each trial is a distributed run" in " ".join(divided.to_dict()["notices"])
    assert not search_of(planned(dataset, 2, distribution="replicated")).is_distributed


def entities():
    """The label follows the id alone, so a score is good only if ids leak."""
    ids = np.repeat(np.arange(60), 5)
    labels = np.random.default_rng(0).integers(0, 2, 60)[ids]
    pl.DataFrame({"label": labels, "id": ids, "x": ids % 2}).write_csv("data.csv")
    return "data.csv"


def validation_ids(plan):
    rows = [
        [np.loadtxt(s.uri, delimiter=",", ndmin=2)[:, 1] for s in fold.validation.shards]
        for fold in search_of(plan).folds
    ]
    return [set(np.concatenate(parts)) for parts in rows]


def test_folds_keep_entities_whole_also_when_they_are_made_again_from_a_dataset():
    plan = planned(entities(), folds=3, split_group="id", keep="id", shards=2)
    folds = validation_ids(plan)
    assert (sum(map(len, folds)), len(set.union(*folds))) == (60, 60)
    assert Job.from_dict(plan.request).train.rows == 300

    dataset = shard("data.csv", validation=0.2, split_group="id", keep="id", shards=2)
    assert validation_ids(planned(dataset, folds=3)) == folds
    with Path("data.csv").open("a") as table:
        table.write("1,60,0\n")
    assert "has changed" in refusal(planned, dataset, folds=3).cause


@pytest.mark.slow
def test_a_target_encoding_does_not_leak_across_folds():
    options = {"types": {"id": "target"}, "split_group": "id", "rounds": 10, "shards": 2}
    search = tune(entities(), trials=1, folds=3, **options)
    assert search.trials[0]["value"] > 0.6
    # The model of all the rows is cross-fitted as the folds were.
    assert search.best.metrics["train-logloss"] > 0.55
    assert "trained on all the rows with" in str(gbdtlaunch.report(search.best))
    shutil.rmtree(".gbdtlaunch/datasets")
    assert replay(search.best).record.dataset_id == search.best.record.dataset_id
    assert replay(search).trials[0]["folds"] == search.trials[0]["folds"]
