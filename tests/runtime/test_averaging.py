"""Several models, trained side by side and joined into one."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import xgboost

import gbdtlaunch
from gbdtlaunch.api.launching import plan_run
from gbdtlaunch.runtime.job import Job
from gbdtlaunch.runtime.model_file.categories import forest_of
from gbdtlaunch.runtime.objectives.defaults import with_defaults
from gbdtlaunch.runtime.training.loading.matrices import load
from gbdtlaunch.runtime.training.trainers import Trainer
from gbdtlaunch.runtime.util import ubjson
from tests.support import dataset_for, learnable, refusal

MEMBERS = [
    {"rounds": 7, "params": {"eta": 0.2, "max_depth": 2, "subsample": 0.7}},
    {"rounds": 3, "params": {"eta": 0.5, "max_depth": 4, "colsample_bynode": 0.5}},
    {"rounds": 4, "params": {"eta": 0.3, "max_depth": 3, "max_cat_to_onehot": 9}},
]
X = learnable(rows=50, seed=3)[1]


def planned(data, members=MEMBERS, **options):
    return plan_run(data, None, {"threads": 1, "set": {"model.members": members}, **options})


def job_of(data, **options):
    job = Job.from_dict(planned(data, **options).request)
    return replace(job, params=with_defaults(job.params), storage=".")


def trained(job, resumed=None, until=None):
    trainer = Trainer(job, load(job, 0), resumed)
    while not (trainer.is_done or trainer.rounds == until):
        trainer.step()
    return trainer


def booster_of(trainer):
    return xgboost.Booster(model_file=trainer.final_model())


def assert_is_the_mean(job, rows, **kind):
    def predicted(trainer):
        return booster_of(trainer).predict(rows, validate_features=False, **kind)

    alone = [predicted(trained(job.averaging([member]))) for member in job.members]
    assert predicted(trained(job)) == pytest.approx(np.mean(alone, axis=0), abs=1e-5)


@pytest.mark.parametrize(
    ("task", "params"),
    [
        ("binary", {"scale_pos_weight": 3}),
        ("multiclass", {}),
        ("multiclass", {"multi_strategy": "multi_output_tree"}),
        ("regression", {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]}),
        ("regression", {"objective": "reg:gamma", "num_parallel_tree": 2}),
    ],
)
def test_the_margin_is_the_mean_and_a_resumed_run_gives_the_same_model(task, params):
    job = job_of(dataset_for(task, rows=300, shards=1, validation=0.3), params=params)
    assert_is_the_mean(job, xgboost.DMatrix(X), output_margin=True)
    whole = trained(job)
    forest = forest_of(ubjson.loads(whole.final_model()))
    assert len(set(np.diff(forest["iteration_indptr"]))) == 1  # as the shap package requires
    assert booster_of(whole).num_boosted_rounds() == 14
    for done in (1, 8):  # after one round, two members have no tree yet
        resumed = trained(job, trained(job, until=done).checkpoint_if(True))
        assert np.array_equal(*(booster_of(each).inplace_predict(X) for each in (resumed, whole)))
        for name, scores in whole.history.items():
            assert resumed.history[name] == pytest.approx(scores)


def test_contributions_are_the_mean_and_each_round_has_the_score_of_the_model_so_far():
    labels, x = learnable("regression", rows=300)
    colours = np.digitize(x[:, 0], [-1, -0.5, 0, 0.5, 1])
    table = pl.DataFrame({"y": labels, "colour": [f"c{n}" for n in colours], "x": x[:, 1]})
    job = job_of(gbdtlaunch.shard(table, shards=1), params={"monotone_constraints": {"x": 1}})
    cells = np.loadtxt(job.train.shards[0].uri, delimiter=",")
    kinds = {"feature_types": ["c", "q"], "enable_categorical": True}
    rows = xgboost.DMatrix(cells[:, 1:], **kinds)
    assert_is_the_mean(job, rows, pred_contribs=True)
    model, scores = booster_of(trainer := trained(job)), trainer.history["train-rmse"]
    for rounds in (5, 14):
        errors = model[:rounds].predict(rows, validate_features=False) - cells[:, 0]
        assert scores[rounds - 1] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-5)
    rising = xgboost.DMatrix(np.column_stack([np.ones(50), np.linspace(-3, 3, 50)]), **kinds)
    assert np.diff(model.predict(rising, validate_features=False)).min() >= 0


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"params": {"learning_rate": 0.1}}, "another 'eta'"),
        ({"rounds": 5}, "another number of rounds"),
        ({"params": {"early_stopping_rounds": 5}}, "early stopping"),
        ({"experts": 2}, "--experts"),
    ],
)
def test_an_option_that_changes_the_best_member_trains_one_model_and_says_so(options, why):
    plan = planned(dataset_for(rows=100, validation=0.3), **options)
    assert (plan.request["members"], plan.spec.model.members) == ([], None)
    assert f"The config averages 3 models. With {why}" in " ".join(plan.notices)


def test_members_with_other_bins_are_refused():
    members = [*MEMBERS, {"rounds": 1, "params": {"max_bin": 4}}]
    assert "the same 'max_bin'" in refusal(planned, "absent.csv", members).cause
