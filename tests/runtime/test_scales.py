"""Weights and labels on an unusual scale give a fit, or an error that names the scale."""

import json
import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gbdtlaunch
from gbdtlaunch.api.launching import plan_tuning
from gbdtlaunch.data.datasets.fitting.label_scale import ScaleTally
from gbdtlaunch.runtime.training.splitless import NoSplit
from tests.runtime.in_process import run_in_process
from tests.support import refusal

ROWS = 400
X = np.random.default_rng(0).random(ROWS)
PRICES = 100_000 + 400_000 * X
CLASSES, THIRDS = (X > 0.5).astype(int), (3 * X).astype(int)
HUBER, SQUARED_LOG = "reg:pseudohubererror", "reg:squaredlogerror"


def plan(labels, params=None, weight=None, features=X, **options):
    table = pd.DataFrame({"label": labels, "x": features})
    if weight is not None:
        table["w"], options["weight"] = weight, "w"
    return gbdtlaunch.plan(table, label="label", params=params, rounds=10, threads=1, **options)


def fit(planned):
    """How closely the last output's margins follow the feature."""
    margins = run_in_process(planned)[1].inplace_predict(X[:, None], predict_type="margin")
    return np.corrcoef(X, margins.reshape(ROWS, -1)[:, -1])[0, 1]


@pytest.mark.parametrize(
    ("labels", "params", "options", "named"),
    [
        (CLASSES, {}, {"weight": 1 / ROWS}, "min_child_weight"),
        (THIRDS, {}, {"weight": 1 / ROWS}, "min_child_weight"),
        (X, {}, {"weight": 1 / ROWS}, "min_child_weight"),
        (X, {}, {"weight": 20 / ROWS, "experts": 12}, "min_child_weight"),
        (X, {"min_child_weight": 0}, {"weight": 1e-5}, "lambda"),
        (PRICES, {"objective": HUBER}, {}, "huber_slope"),
        (1 + 3 * X, {"objective": HUBER, "base_score": 5000, "huber_slope": 1}, {}, None),
        (X * 1e-3, {"objective": "count:poisson"}, {}, "min_child_weight"),
        (X * 1e-3, {"objective": "reg:logistic"}, {}, "min_child_weight"),
        (X * 200, {"objective": SQUARED_LOG}, {}, None),
        (PRICES, {"objective": SQUARED_LOG, "min_child_weight": 0}, {}, None),
        (X * 1e-5, {}, {}, None),
        (X * 1e-2, {"gamma": 1}, {}, None),
        (X * 1e-3, {"alpha": 1}, {}, None),
        (X * 1e20, {}, {}, None),
        (X, {}, {"weight": 1e20}, None),
    ],
)
def test_a_scale_that_cannot_split_is_refused(labels, params, options, named):
    """Where the remedy is to set the `named` parameter, following it gives a fit."""
    refused = refusal(plan, labels, params, **options)
    assert "scale of" in refused.cause
    if named:
        settings = dict(re.findall(r"-p (\w+)=([\d.e+-]*\d)", refused.remedy))
        assert named in settings
        assert fit(plan(labels, params | settings, **options)) > 0.8


@pytest.mark.parametrize(
    ("labels", "params", "options"),
    [
        (CLASSES, {}, {"weight": 0.1}),
        (X, {}, {"weight": 1e9}),
        (X, {}, {"weight": 1 / ROWS, "factor": 50}),
        (X * 1e-2, {}, {}),
        (X * 1e15, {}, {}),
        (X * 1e-9, {"objective": "reg:quantileerror", "quantile_alpha": 0.5}, {}),
        (PRICES, {"objective": "reg:gamma"}, {}),
        (np.where(np.arange(ROWS) % 50, X, 1e7), {"objective": HUBER}, {}),  # outliers
        (40 + X / 50, {}, {}),
    ],
)
def test_a_scale_that_xgboost_can_fit_is_trained(labels, params, options):
    assert fit(plan(labels, params, **options)) > 0.8


@pytest.mark.parametrize("options", [{}, {"experts": 2}])
def test_a_run_fails_if_only_training_shows_that_the_scale_allows_no_split(options):
    """The one useful split would leave too little weight on one side."""
    flag = np.arange(ROWS) % 40 == 0
    planned = plan(X + 5 * flag, weight=0.08, features=flag.astype(int), **options)
    with pytest.raises(NoSplit, match=r"weights are on a scale of 0\.08.*min_child_weight"):
        run_in_process(planned)


def test_offsets_that_leave_no_hessian_fail_the_run():
    table = pd.DataFrame({"label": X, "x": X, "start": 1e5})
    options = {"offset": "start", "rounds": 2, "params": {"objective": HUBER}}
    with pytest.raises(NoSplit, match="offsets"):
        run_in_process(gbdtlaunch.plan(table, **options))


def test_a_dataset_that_does_not_record_its_scale_fails_its_run():
    dataset = gbdtlaunch.shard(pd.DataFrame({"label": X, "x": X, "w": 1 / ROWS}), weight="w")
    path = Path(dataset.location, "manifest.json")
    manifest = json.loads(path.read_text())
    del manifest["label"]["scale"]
    path.write_text(json.dumps(manifest))
    with pytest.raises(gbdtlaunch.RunFailed, match="weights are on a scale of"):
        gbdtlaunch.train(dataset.location, rounds=2)


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (np.full(ROWS, 1e-9), {"task": "regression"}),
        (X, {"features": np.ones(ROWS), "weight": 0.08}),
        (np.arange(ROWS) == 0, {}),
        (CLASSES, {"params": {"min_child_weight": 1e6}}),
    ],
)
def test_a_model_may_lack_splits_for_other_reasons(labels, options):
    assert not run_in_process(plan(labels, **options))[1].get_score()


def test_weights_that_are_all_0_are_refused():
    assert "weight of 0" in refusal(plan, X, weight=0.0).cause


def test_the_default_space_follows_the_scale_of_the_weights():
    table = pd.DataFrame({"label": X, "x": X, "w": 1 / ROWS})
    options = {"weight": "w", "validation": 0.3, "rounds": 10, "threads": 1, "trials": 3}
    assert fit(plan_tuning(table, None, options)) > 0.8
    too_coarse = options | {"space": {"min_child_weight": "1:10"}}
    assert "scale of" in refusal(plan_tuning, table, None, too_coarse).cause


@pytest.mark.parametrize("labels", [1_700_000_000 + np.round(60 * X), -3 - X * 1e-6])
def test_labels_that_float32_cannot_tell_apart_are_refused_with_a_remedy_that_works(labels):
    refused = refusal(plan, labels)
    origin = float(re.match(r"Subtract (\S+)", refused.remedy)[1])
    assert fit(plan((labels - origin) / (labels[X.argmax()] - labels[X.argmin()]))) > 0.8
    assert np.abs(labels - origin).max() < 1000 * labels.std()


@given(st.lists(st.integers(0, 1500), max_size=5), st.booleans())
def test_the_scale_does_not_depend_on_how_the_rows_are_split(cuts, is_weighted):
    random = np.random.default_rng(1)
    labels, weights = 1.7e9 + random.normal(0, 20, 1500), random.integers(0, 4, 1500) / 8
    whole, ends = ScaleTally(), sorted([0, *cuts, 1500])
    for start, end in reversed(list(pairwise(ends))):
        whole.merge(
            ScaleTally.of(labels[start:end], weights[start:end] if is_weighted else None, start)
        )
    scale = whole.scale()
    assert scale == ScaleTally.of(labels, weights if is_weighted else None, 0).scale()
    variance = np.cov(labels, aweights=weights if is_weighted else None, ddof=0)
    assert scale.standard_deviation == pytest.approx(np.sqrt(variance), 1e-3)
