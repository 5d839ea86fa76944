import shlex

import pytest

from gbdtlaunch import plan, shard, sweep
from gbdtlaunch.common import machine
from tests.support import cli, dataset_for, learnable, refusal, write, write_table


@pytest.mark.parametrize(
    ("task", "given", "expected"),
    [
        ("binary", {}, {"tree_method": "hist", "objective": "binary:logistic",
                        "eval_metric": ["logloss"], "seed_per_iteration": True}),
        ("multiclass", {}, {"objective": "multi:softprob", "num_class": 3}),
        ("regression", {"objective": "reg:linear"}, {"objective": "reg:squarederror"}),
        ("binary", {"tree_method": "auto"}, {"tree_method": "hist"}),
        ("binary", {"updater": "grow_colmaker,prune"}, {"tree_method": "exact"}),
        ("binary", {"learning_rate": "0.1", "reg_lambda": 2, "random_state": "7",
                    "max_depth": "6.0"},
         {"eta": 0.1, "lambda": 2, "seed": 7, "max_depth": 6}),
        ("binary", {"eval_metric": "auc, error@0.7"}, {"eval_metric": ["auc", "error@0.7"]}),
        ("binary", {"monotone_constraints": "(1,0,-1)"}, {"monotone_constraints": [1, 0, -1]}),
        ("regression", {"objective": "reg:tweedie", "tweedie_variance_power": 1.2},
         {"eval_metric": ["tweedie-nloglik@1.2"]}),
    ],
)  # fmt: skip
def test_hyperparameters_are_made_explicit(task, given, expected):
    params = plan(dataset_for(task), params=given, preset="xgboost").params
    assert {name: params[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("task", "params", "words"),
    [
        ("binary", {"max_dept": 3}, "Did you mean 'max_depth'?"),
        ("binary", {"eta": 1.5}, "a number in [0, 1] "),
        ("binary", {"eta": "nan"}, "a number in [0, 1] "),
        ("binary", {"subsample": 0}, "(0, 1]"),
        ("binary", {"max_depth": 2.5}, "whole number"),
        ("binary", {"max_bin": 1}, "from 2 to"),
        ("binary", {"eta": 0.1, "learning_rate": 0.2}, "the same hyperparameter"),
        ("binary", {"objective": "binary:logistc"}, "Did you mean 'binary:logistic'?"),
        ("binary", {"objective": "reg:squarederror"}, "--task regression"),
        ("binary", {"eval_metric": "mlogloss"}, "not a metric for binary:logistic"),
        ("binary", {"eval_metric": "auc@3"}, "not a metric"),
        ("binary", {"num_class": 2}, "the task is binary"),
        ("binary", {"base_score": 1}, "between 0 and 1"),
        ("binary", {"early_stopping_rounds": 5}, "--validation"),
        ("binary", {"monotone_constraints": [1] * 6}, "6 constraints for 5 features"),
        ("binary", {"interaction_constraints": "[[0, 5]]"}, "no feature 5"),
        ("binary", {"tree_method": "exact"}, "cannot train on 2 instances"),
        ("binary", {"updater": "grow_colmaker"}, "cannot train on 2 instances"),
        ("binary", {"updater": "grow_histmaker", "tree_method": "hist"}, "different methods"),
        ("binary", {"seed_per_iteration": "false"}, "same model"),
        ("binary", {"lambda": 1e-45}, "32-bit float"),
        ("binary", {"objective": "rank:ndcg"}, "is for ranking"),
        ("binary", {"booster": "dart", "early_stopping_rounds": 3}, "cannot be cut back"),
        (
            "multiclass",
            {"multi_strategy": "multi_output_tree", "tree_method": "approx"},
            "multi_output_tree",
        ),
        (
            "regression",
            {"multi_strategy": "multi_output_tree", "quantile_alpha": 0.1},
            "multi_output_tree",
        ),
        (
            "regression",
            {"eval_metric": "quantile", "quantile_alpha": "0.1,0.9"},
            "several quantiles",
        ),
        ("multiclass", {"num_class": 4}, "has 3 classes"),
        ("multiclass", {"eval_metric": "logloss"}, "Did you mean 'mlogloss'?"),
        ("regression", {"objective": "reg:logistic"}, "labels from 0 to 1"),
        ("regression", {"objective": "reg:quantileerror"}, "quantile_alpha"),
        ("regression", {"objective": "survival:cox"}, "one instance"),
        ("regression", {"eval_metric": "auc"}, "not a metric"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_starts(task, params, words, workspace):
    assert words in str(refusal(plan, dataset_for(task), instances=2, params=params))
    assert not (workspace / "runs").exists()


def test_labels_outside_an_objectives_domain_are_refused_also_in_validation():
    write("y,a\n1.5,1\n2,1\n3,1\n")
    params = {"objective": "count:poisson"}
    error = refusal(plan, "data.csv", validation=write("y,a\n-2,1\n", "test.csv"), params=params)
    assert error.cause == "count:poisson needs labels 0 or more, and these run from -2 to 3"


def test_a_metric_that_the_labels_leave_undefined_is_refused():
    table = write("y,a\n-1.5,1\n0,2\n2.5,3\n")
    assert "other than 0" in refusal(plan, table, params={"eval_metric": "mape"}).cause
    rare = shard(write("y,a\n" + "0,1\n" * 98 + "1,2\n" * 2), validation="10%")
    assert "No validation row is of class 1." in rare.notices
    assert "auc is undefined" in refusal(plan, rare, params={"eval_metric": "auc"}).cause


def test_a_model_that_will_vary_with_the_count_gets_a_notice():
    def notices(instances, **params):
        params["subsample"] = 0.5
        return " ".join(plan(dataset_for(), instances=instances, params=params).notices)

    dart_forest = {"booster": "dart", "num_parallel_tree": 2}
    assert "vary with the number of instances" in notices(2, **dart_forest)
    assert "subsample" not in notices(1, **dart_forest) + notices(2)


def test_all_bad_hyperparameters_are_listed_before_the_table_is_read():
    error = refusal(plan, "absent.csv", params={"eta": -1, "colour": 1, "max_bin": "many"})
    assert len(error.to_dict()["problems"]) == 3


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"instance": 2}, "no such option"),
        ({"round": 2}, "Did you mean 'rounds'?"),
        ({"rounds": 0}, "--rounds: 0 is not allowed"),
        ({"validation": "20"}, "between 0 and 1"),
        ({"distribution": "spread"}, "'sharded', 'replicated' or 'classes'"),
        ({"rounds": 5, "params": {"num_round": 6}}, "disagree"),
        ({"task": "binary", "params": {"objective": "reg:gamma"}}, "Leave out --task"),
        ({"to": "ftp://host/x"}, "--to"),
    ],
)
def test_a_bad_option_is_refused(options, words):
    assert words in str(refusal(plan, write("1,5\n0,6\n"), **options))


def test_rounds_and_threads_may_come_as_hyperparameters():
    request = plan(dataset_for(), params={"num_round": "7", "n_jobs": 3}).request
    assert (request["rounds"], request["threads"]) == (7, 3)
    assert not {"num_round", "nthread"} & set(request["params"])


def test_an_objective_given_with_a_table_sets_its_task():
    write_table(*learnable("multiclass"))
    assert plan("data.csv", params={"objective": "count:poisson"}).dataset.task == "regression"


def test_gpu_hist_is_hist_on_cuda_and_needs_a_gpu_for_each_instance(monkeypatch):
    dataset, params = dataset_for(), {"tree_method": "gpu_hist"}
    monkeypatch.setattr(machine, "gpus", lambda: 0)
    assert "this machine has none" in refusal(plan, dataset, params=params).cause
    monkeypatch.setattr(machine, "gpus", lambda: 1)
    final = plan(dataset, params=params).params
    assert (final["tree_method"], final["device"]) == ("hist", "cuda")
    assert "has 1 for 2 instances" in refusal(plan, dataset, instances=2, params=params).cause


@pytest.mark.parametrize("options", [{"params": {"tree_method": "exact"}}, {"instances": [1, 3]}])
def test_a_sweep_is_refused_whole_before_its_first_point(options, workspace):
    refusal(sweep, dataset_for(), **{"instances": [1, 2]} | options)
    assert not (workspace / "runs").exists()
    assert not (workspace / "studies").exists()


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"instances": 3}, {"validation": 0.2}])
def test_a_dataset_that_does_not_fit_is_refused_with_a_command_that_works(options):
    dataset = shard(write_table(*learnable(), "my table; x.csv"), shards=8, seed=3)
    command = refusal(plan, dataset, **options).remedy.partition(": ")[2]
    cli(*shlex.split(command)[1:])
    remade = plan(instances=options.get("instances", 1))
    assert remade.dataset.id != dataset.id
    assert "--seed 3" in command


def test_with_no_data_the_last_dataset_is_used():
    assert "gbdtlaunch shard" in refusal(plan).remedy
    first = dataset_for()
    dataset_for(seed=1)
    dataset_for()
    assert plan(preset="xgboost").dataset.id == first.id


def test_validation_is_divided_only_when_that_is_exact():
    def assignment(rows=2000, **params):
        dataset = dataset_for(rows=rows, shards=4, validation=0.1)
        return plan(dataset, instances=4, params=params).request["validation"]["assignment"]

    assert assignment() == [[0], [1], [2], [3]]
    assert assignment(eval_metric="auc") == [[0], [1], [2], [3]]
    assert assignment(rows=20) == [[0, 1]] * 4


def test_threads_are_the_cores_over_the_instances(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 6)
    dataset = dataset_for()
    assert [plan(dataset, instances=n).request["threads"] for n in (1, 2, 4, 8)] == [6, 3, 1, 1]


def test_trees_of_several_outputs_are_refused_with_categories(monkeypatch):
    monkeypatch.setattr(machine, "xgboost_version", lambda: (3, 3))
    table = write("y,town\n" + "a,Oslo\nb,Rome\nc,Oslo\n" * 9)
    params = {"multi_strategy": "multi_output_tree"}
    assert "cannot split on categories" in refusal(plan, table, params=params).cause
    assert plan(table, params=params, types={"town": "target"}).params["num_class"] == 3
