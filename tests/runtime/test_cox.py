"""In Cox's model a row of weight 2 counts as two rows, and the order of the rows is irrelevant."""

import numpy as np
import pandas as pd
import pytest
import xgboost

import gbdtlaunch
from gbdtlaunch.runtime.objectives.cox import PartialLikelihood
from tests.runtime.in_process import run_in_process

ROWS = 400
RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 5, (ROWS, 2)).astype(np.float32)  # so that every value has its own bin
LABELS = RANDOM.exponential(np.exp(-X[:, 0] / 2)) * RANDOM.choice([1, 1, -1], ROWS)
TIED = np.sign(LABELS) * np.ceil(10 * abs(LABELS))
PARAMS = {"objective": "survival:cox", "max_depth": 2}


def trained(table, **options):
    """The hazards of X, and the reported loss."""
    options |= {"task": "regression", "order": "keep", "rounds": 8, "threads": 1, "params": PARAMS}
    report, model = run_in_process(gbdtlaunch.plan(table, **options))
    return model.inplace_predict(X), report.history["train-cox-nloglik"][-1]


def test_weights_on_censored_rows_give_xgboosts_model_of_repeated_rows():
    """Only censored rows are repeated, because XGBoost is wrong about tied events."""
    copies = np.where(LABELS > 0, 1, np.random.default_rng(1).integers(2, 7, ROWS))
    table = pd.DataFrame({"label": LABELS, "w": copies, "a": X[:, 0], "b": X[:, 1]})
    hazards, loss = trained(table, weight="w")
    repeated = xgboost.DMatrix(X.repeat(copies, axis=0), LABELS.repeat(copies), nthread=1)
    expected = xgboost.train(PARAMS | {"base_score": 1, "nthread": 1}, repeated, 8)
    np.testing.assert_allclose(hazards, expected.inplace_predict(X), rtol=1e-4)
    assert loss == pytest.approx(float(expected.eval(repeated).split(":")[1]), rel=1e-5)


def test_with_tied_times_weights_equal_repeated_rows_in_any_order():
    copies = np.random.default_rng(1).integers(1, 4, ROWS)
    table = pd.DataFrame({"label": TIED, "w": copies, "a": X[:, 0], "b": X[:, 1]})
    hazards, loss = trained(table, weight="w")
    repeated = table.loc[table.index.repeat(copies)].drop(columns="w").sort_values("a")
    expected_hazards, expected_loss = trained(repeated.reset_index(drop=True))
    np.testing.assert_allclose(hazards, expected_hazards, rtol=1e-4)
    assert loss == pytest.approx(expected_loss, rel=1e-5)


def test_with_fractional_weights_the_gradients_are_the_derivatives_of_the_loss():
    random, step = np.random.default_rng(1), 1e-3
    labels, weights, margins = TIED[:30], random.uniform(0.01, 1, 30), random.normal(size=30)
    likelihood, events = PartialLikelihood(labels, weights), weights[labels > 0].sum()
    below, at, above = (
        np.array([events * likelihood.loss(np.exp(margins + move * row)) for row in np.eye(30)])
        for move in (-step, 0, step)
    )
    gradient, hessian = likelihood.gradients(margins)
    np.testing.assert_allclose(gradient, (above - below) / (2 * step), atol=1e-5)
    np.testing.assert_allclose(hessian, (above - 2 * at + below) / step**2, atol=1e-5)
