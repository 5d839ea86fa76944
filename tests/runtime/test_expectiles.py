"""Expectiles: each is XGBoost's model of that alpha alone, and they never cross."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import stats

import gbdtlaunch
from gbdtlaunch.common import machine
from gbdtlaunch.runtime.objectives.losses import ExpectileError
from tests.handler import OWN_IMAGE, handler
from tests.runtime.in_process import run_in_process
from tests.support import refusal, skip_unless_installed

ROWS, NAME, ALPHAS = 600, "reg:expectileerror", [0.1, 0.5, 0.9]
RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 6, (ROWS, 2)).astype(np.float32)  # so that every value has its own bin
LABELS = X[:, 0] + RANDOM.normal(size=ROWS) * (1 + X[:, 1])
WEIGHTS = RANDOM.integers(1, 4, ROWS)
TABLE = pd.DataFrame({"label": LABELS, "w": WEIGHTS, "a": X[:, 0], "b": X[:, 1]})
OPTIONS = {"label": "label", "weight": "w", "rounds": 6, "threads": 1}


def params(alphas, **others):
    return {"objective": NAME, "expectile_alpha": alphas, "max_depth": 3} | others


@pytest.fixture
def any_xgboost(monkeypatch):
    """Several alphas train by our own gradients, so they are tested without XGBoost 3.3 too."""
    monkeypatch.setattr(ExpectileError, "since", (3, 1))


def outputs(alphas, table=TABLE, **others):
    plan = gbdtlaunch.plan(table, params=params(alphas, **others), **OPTIONS)
    return run_in_process(plan)[1].inplace_predict(X, validate_features=False)


def test_the_intercepts_are_the_weighted_expectiles_of_the_labels(any_xgboost):
    expected = [stats.expectile(LABELS, alpha, weights=WEIGHTS) for alpha in ALPHAS]
    np.testing.assert_allclose(outputs(ALPHAS, eta=0)[0], expected, rtol=1e-5)


def test_each_of_several_expectiles_is_xgboosts_model_of_that_one():
    skip_unless_installed(NAME)
    alone = np.column_stack([outputs(alpha) for alpha in ALPHAS])
    np.testing.assert_allclose(outputs(ALPHAS), alone, atol=1e-4)


@pytest.mark.parametrize("scale", [0.01, 1000])
def test_many_expectiles_are_fitted_alike_at_any_scale_of_the_labels(any_xgboost, scale):
    alphas = (np.arange(1, 20) / 20).tolist()
    scaled = outputs(alphas, TABLE.assign(label=LABELS * scale))
    np.testing.assert_allclose(scaled / scale, outputs(alphas), atol=1e-3)


@pytest.mark.slow
def test_predictions_scores_contributions_the_report_and_serving_agree(any_xgboost):
    options = OPTIONS | {"validation": TABLE[::2], "shards": 2}
    close = params([0.49, 0.5, 0.9], subsample=0.7, colsample_bynode=0.5)
    run, on_two = (gbdtlaunch.train(TABLE, instances=n, params=close, **options) for n in (1, 2))
    predicted = gbdtlaunch.predict(run, TABLE[::2], contributions=True)
    answers, names = predicted.to_pandas(), [f"prediction_{a}" for a in close["expectile_alpha"]]
    raw = xgboost.Booster(model_file=run.model).inplace_predict(X[::2], validate_features=False)
    assert (np.diff(raw) < 0).any()
    np.testing.assert_array_equal(answers[names], np.sort(raw))
    sums = answers.filter(regex=r"^contribution_.*_0\.49$").sum(axis=1)
    np.testing.assert_allclose(sums, answers[names[0]], atol=1e-4)
    assert predicted.scores == pytest.approx({"expectile": run.metrics["validation-expectile"]})
    assert on_two.metrics == pytest.approx(run.metrics, rel=1e-6)
    assert "expectiles" in gbdtlaunch.report(run).figures()
    child = gbdtlaunch.train(TABLE, from_=run, **options)
    assert child.metrics["train-expectile"] < run.metrics["train-expectile"]

    rows = TABLE[::2].to_dict("records")
    archive = gbdtlaunch.export(run, "model.tar.gz", image_version=OWN_IMAGE).archive
    with handler() as answer:
        np.testing.assert_allclose(pd.DataFrame(answer(archive, rows)), answers[names], rtol=1e-6)


def test_an_older_xgboost_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(machine, "xgboost_version", lambda: (3, 2))
    refused = refusal(gbdtlaunch.plan, TABLE, params=params(0.9), **OPTIONS)
    assert f"{NAME} requires XGBoost 3.3" in refused.cause


def test_an_older_image_is_refused_by_name():
    skip_unless_installed(NAME)
    run = gbdtlaunch.train(TABLE, params=params(0.9), **OPTIONS)
    refused = refusal(gbdtlaunch.export, run, "model.tar.gz")
    assert f"{NAME} requires an image with XGBoost 3.3" in refused.cause


def test_a_model_that_this_xgboost_cannot_load_names_the_version_that_can(monkeypatch):
    monkeypatch.setattr(machine, "xgboost_version", lambda: (3, 2))
    Path("model.ubj").write_text(f'{{"objective": {{"name": "{NAME}"}}}}')
    assert "xgboost>=3.3" in refusal(gbdtlaunch.load, "model.ubj").remedy


@pytest.mark.parametrize(
    ("given", "options", "cause"),
    [
        (params(None), {}, "needs its expectiles"),
        (params([0.9, 0.1]), {}, "ascending"),
        (params(ALPHAS, eval_metric="rmse"), {}, "the metric 'expectile' alone"),
        (params(ALPHAS), {"offset": "a"}, "each expectile has a margin"),
        (params(ALPHAS), {"experts": 2}, "only with one alpha"),
        ({"expectile_alpha": 0.9}, {}, "means nothing"),
    ],
)
def test_what_expectiles_cannot_do_is_refused(any_xgboost, given, options, cause):
    assert cause in str(refusal(gbdtlaunch.plan, TABLE, params=given, **OPTIONS | options))
