"""--offset is XGBoost's base_margin, in training, in validation and in every way of predicting."""

import numpy as np
import polars as pl
import pytest
import xgboost

from gbdtlaunch import Refused, load, plan, predict, shard
from gbdtlaunch.models.predicting.predictor import Predictor
from gbdtlaunch.reports.validation import score_validation
from gbdtlaunch.runtime.job import Job
from gbdtlaunch.runtime.training.checkpoint import Checkpoint
from gbdtlaunch.runtime.training.loading.matrices import load as load_shards
from gbdtlaunch.runtime.training.trainers import Trainer
from tests.data.preprocess.support import floats
from tests.support import write

ROUNDS = 6
PARAMS = {"objective": "count:poisson", "max_depth": 3}
ROLES = {"label": "claims", "offset": "log_years", "weight": "weight"}
OPTIONS = ROLES | {"validation_where": "age >= 18", "shards": 2, "rounds": ROUNDS}


@pytest.fixture
def policies():
    """Few distinct values, so that XGBoost's own bins are ours."""
    random = np.random.default_rng(0)
    age, power = random.integers(0, 20, 800), random.integers(0, 9, 800)
    log_years = random.normal(0, 1, 800).round(3)
    claims = random.poisson(np.exp(log_years + power / 5))
    columns = {"age": age, "log_years": log_years, "power": power, "claims": claims}
    return pl.DataFrame(columns | {"weight": random.integers(1, 4, 800)})


def matrix(rows):
    margin, weight = rows["log_years"].to_numpy(), rows["weight"].to_numpy()
    features = rows.select("age", "power").to_numpy()
    return xgboost.DMatrix(features, rows["claims"].to_numpy(), base_margin=margin, weight=weight)


def plain(policies, params=PARAMS):
    """XGBoost's own model, and its validation loss in each round."""
    train, held, history = (
        policies.filter(pl.col("age") < 18),
        policies.filter(pl.col("age") >= 18),
        {},
    )
    evals = [(matrix(held), "held")]
    params = params | {"nthread": 1}
    model = xgboost.train(
        params, matrix(train), ROUNDS, evals=evals, evals_result=history, verbose_eval=False
    )
    return model, *history["held"].values()


@pytest.mark.slow
def test_a_run_equals_plain_xgboost_and_every_prediction_adds_the_offset(policies):
    run = plan(write(policies.write_csv()), params=PARAMS, instances=2, **OPTIONS).submit()
    status, (theirs, losses) = run.wait().status(), plain(policies)
    expected, model = theirs.predict(matrix(policies)), load(run)
    assert status.metrics["validation-poisson-nloglik"] == pytest.approx(losses[-1], rel=1e-5)

    unlabelled = policies.drop("claims", "weight")
    commas = write(unlabelled.write_csv(separator=";", decimal_comma=True))
    nameless = write(unlabelled.write_csv(include_header=False))
    results = [predict(run, table) for table in (policies, commas, nameless)]
    for result in (*results, model.predict(unlabelled.to_dicts())):
        assert result.to_pandas()["prediction"].to_numpy() == pytest.approx(expected, rel=1e-4)

    explained = model.predict(policies, contributions=True).to_pandas().filter(like="contribution")
    assert np.exp(explained.sum(axis=1)).to_numpy() == pytest.approx(expected, rel=1e-4)
    # Without a base_margin, plain XGBoost gives the rate at an offset of 0.
    rates = model.booster.inplace_predict(model.transform(policies))
    assert rates * np.exp(policies["log_years"].to_numpy()) == pytest.approx(expected, rel=1e-4)
    reported = score_validation(shard_of(policies), Predictor(model.booster)).scores[:, 0]
    assert np.sort(reported) == pytest.approx(np.sort(expected[policies["age"] >= 18]), rel=1e-4)

    for table, said in [
        (policies.drop("log_years"), "no column 'log_years'"),
        ({"age": 1, "power": 2}, "no column 'log_years'"),
        ({"age": 1, "power": 2, "log_years": None}, "the offset is missing"),
        (policies.with_columns(log_years=None), "the offset is missing"),
    ]:
        with pytest.raises(Refused, match=said):
            model.predict(table)


def shard_of(policies):
    return shard(policies, task="regression", validation_where="age >= 18", shards=2, **ROLES)


@pytest.mark.parametrize(
    ("params", "options"),
    [
        ({"objective": "reg:tweedie"}, {"external_memory": True}),
        ({"objective": "reg:squarederror", "tree_method": "exact"}, {}),
        ({"objective": "binary:logistic"}, {}),
        ({"objective": "binary:logitraw", "eval_metric": "auc"}, {}),
    ],
)
def test_other_objectives_equal_plain_xgboost_across_a_checkpoint(policies, params, options):
    if params["objective"].startswith("binary"):
        policies = policies.with_columns((pl.col("claims") > 1).cast(int))
    planned = plan(policies, params=params, threads=1, **OPTIONS, **options)
    planned.files.local_folder().mkdir(parents=True)
    job = Job.from_dict(planned.request)
    trainer = Trainer(job, load_shards(job, 0))
    trainer.step()
    saved = Checkpoint(trainer.model_if(True), trainer.history, trainer.weighted_bins)
    trainer = Trainer(job, load_shards(job, 0, saved), saved)
    while not trainer.is_done:
        trainer.step()
    *_, ours = trainer.history.values()
    assert ours == pytest.approx(plain(policies, params)[1], rel=1e-4)
    features = policies.select("age", "power").to_numpy()
    margins = [
        trainer.booster.inplace_predict(features, predict_type="margin", base_margin=margin)
        for margin in (None, np.zeros(len(features)))
    ]
    assert margins[0] == pytest.approx(margins[1], abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("gate", ["learned", "uniform"])
def test_experts_are_validated_as_their_model_predicts(policies, gate):
    params = PARAMS | {"eval_metric": "rmse"}
    run = plan(policies, params=params, experts=2, gate=gate, **OPTIONS).submit()
    status, held = run.wait().status(), policies.filter(pl.col("age") >= 18)
    errors = predict(run, held).to_pandas()["prediction"] - held["claims"].to_numpy()
    rmse = np.average(errors**2, weights=held["weight"]) ** 0.5
    assert status.metrics["validation-rmse"] == pytest.approx(rmse, rel=1e-4)


@pytest.mark.slow
def test_more_rounds_keep_the_offset_of_their_parent(policies):
    half = {"validation_where": "age >= 18", "shards": 2, "rounds": ROUNDS // 2}
    parent = plan(policies, params=PARAMS, **ROLES, **half).submit().wait()
    child = plan(policies, from_=parent, **half).submit().wait()
    expected = plain(policies)[0].predict(matrix(policies))
    found = predict(child, policies).to_pandas()["prediction"].to_numpy()
    assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("steps", [{}, {"where": "power >= 0"}])
def test_the_offset_lies_between_the_weight_and_the_group_and_is_no_feature(policies, steps):
    policies = policies.with_columns(weight=pl.col("age") + 1)
    dataset = shard(write(policies.write_csv()), group="age", shards=1, **ROLES, **steps)
    assert dataset.features == ["power"]
    expected = policies.select("claims", "weight", "log_years", "age", "power")
    assert (
        floats(dataset) == expected.sort("age", maintain_order=True).to_numpy().astype("f4")
    ).all()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"params": {"objective": "multi:softprob"}}, "cancels out"),
        ({"params": PARAMS | {"base_score": 2}}, "takes the place of base_score"),
        ({"params": {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}}, "quantile"),
        ({"params": PARAMS | {"monotone_constraints": {"log_years": 1}}}, "is the offset"),
        ({"drop": "log_years"}, "two roles"),
    ],
)
def test_what_would_ignore_the_offset_is_refused(policies, options, said):
    with pytest.raises(Refused, match=said):
        plan(policies, **OPTIONS | options)


@pytest.mark.parametrize(("role", "said"), [("offset", "cancels out"), ("group", "is multiclass")])
def test_like_cannot_add_a_role_that_its_task_has_no_use_for(role, said):
    path = write("label,x,extra\n" + "a,1,1\nb,2,1\nc,3,2\n" * 4)
    earlier = shard(path, drop="extra", shards=1)
    with pytest.raises(Refused, match=said):
        shard(path, like=earlier, shards=1, **{role: "extra"})


def test_a_row_without_an_offset_is_a_fault():
    path = write("label,x,o\n1.5,1,0.5\n2.5,2,\n3.5,3,-inf\n4.5,4,1\n")
    with pytest.raises(Refused, match=r"(?s)line 3.*offset is missing.*line 4.*is infinite"):
        shard(path, offset="o", shards=1)
    assert shard(path, offset="o", shards=1, bad_rows="skip").rows == 2
