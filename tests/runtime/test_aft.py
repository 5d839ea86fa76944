"""Censored times: the model and its scores are XGBoost's, and follow a model everywhere."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from scipy import stats

import gbdtlaunch
from gbdtlaunch.api.launching import plan_tuning
from gbdtlaunch.models.comparison.influence import on_concordance_of_times
from gbdtlaunch.models.evaluation.survival import concordance_of_times
from gbdtlaunch.models.evaluation.tallies import Rows
from gbdtlaunch.reports.censored import turnbull
from gbdtlaunch.reports.curves import kaplan_meier
from gbdtlaunch.runtime.objectives.aft import TimeDistribution
from tests.runtime.in_process import run_in_process
from tests.support import refusal, write

ROWS, AFT = 600, {"objective": "survival:aft"}
METRICS = ["interval-regression-accuracy", "aft-nloglik"]
RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 5, (ROWS, 2)).astype(np.float32)  # so that every value has its own bin
TIMES = np.ceil(np.exp(3 + X[:, 0] / 2 + RANDOM.normal(0, 0.7, ROWS)))
KINDS = RANDOM.integers(0, 4, ROWS)  # exact; right-, left- and interval-censored
LOWERS = np.choose(KINDS, [TIMES, TIMES // 2 + 1, 0 * TIMES, TIMES])
UPPERS = np.choose(KINDS, [TIMES, np.inf * TIMES, 2 * TIMES, 2 * TIMES])
WEIGHTS = RANDOM.integers(1, 4, ROWS).astype(float)
TABLE = pd.DataFrame({"time": LOWERS, "upper": UPPERS, "w": WEIGHTS, "a": X[:, 0], "b": X[:, 1]})
COLUMNS = {"label": "time", "label_upper": "upper", "weight": "w"}
OPTIONS = COLUMNS | {"rounds": 6, "threads": 1}


def noise(name, scale=0.8):
    return AFT | {"aft_loss_distribution": name, "aft_loss_distribution_scale": scale}


def in_process(table=TABLE, **options):
    return run_in_process(gbdtlaunch.plan(table, **OPTIONS | options))


def times_of(model):
    return model.inplace_predict(X, validate_features=False)


@pytest.mark.parametrize("name", ["normal", "logistic", "extreme"])
def test_the_model_and_its_metrics_are_plain_xgboosts_from_our_intercept(name):
    params = noise(name) | {"max_depth": 2, "eval_metric": METRICS}
    report, model = in_process(params=params)
    start = times_of(in_process(params=params | {"eta": 0})[1])[0]
    bounds = {"label_lower_bound": LOWERS, "label_upper_bound": UPPERS}
    rows = xgboost.DMatrix(X, weight=WEIGHTS, nthread=1, **bounds)
    history, own = {}, {"base_score": start, "nthread": 1}
    plain = xgboost.train(params | own, rows, 6, evals=[(rows, "train")], evals_result=history)
    np.testing.assert_allclose(times_of(model), times_of(plain), rtol=1e-4)

    model.save_model("model.ubj")
    scores = gbdtlaunch.predict("model.ubj", TABLE).scores
    for metric in METRICS:
        expected = pytest.approx(history["train"][metric][-1], rel=1e-5)
        assert (report.history[f"train-{metric}"][-1], scores[metric]) == (expected, expected)


@pytest.mark.parametrize(
    "params",
    [{"subsample": 0.7}, {"subsample": 0.7, "num_parallel_tree": 2}, {"booster": "dart"}],
    ids=str,
)
def test_the_reported_loss_keeps_its_scale_when_the_booster_is_configured_again(params):
    report, model = in_process(params=noise("logistic", 0.4) | {"colsample_bynode": 0.9} | params)
    model.save_model("model.ubj")
    scores = gbdtlaunch.predict("model.ubj", TABLE).scores
    assert report.history["train-aft-nloglik"][-1] == pytest.approx(scores["aft-nloglik"])


@pytest.mark.parametrize(
    ("name", "family"),
    [("normal", stats.norm), ("logistic", stats.logistic), ("extreme", stats.gumbel_l)],
)
@pytest.mark.parametrize("unit", [1e-4, 1e5])
def test_the_intercept_is_scipys_maximum_likelihood_in_any_unit_of_time(name, family, unit):
    with np.errstate(divide="ignore"):
        bounds = np.log(np.column_stack([LOWERS, UPPERS]) * unit).repeat(WEIGHTS.astype(int), 0)
    data = stats.CensoredData.interval_censored(*bounds.T)
    expected, _ = family.fit(data, loc=np.log(50 * unit), fscale=0.8)
    found = TimeDistribution.of(noise(name)).best_constant(LOWERS * unit, UPPERS * unit, WEIGHTS)
    assert np.log(found) == pytest.approx(expected, abs=2e-3)


def test_concordance_counts_every_pair_whose_order_is_known():
    times = (TIMES * np.random.default_rng(1).lognormal(size=ROWS)).round(-1)
    is_known = (UPPERS[:, None] < LOWERS) | ((UPPERS[:, None] == LOWERS) & (LOWERS < UPPERS))
    pairs = np.outer(WEIGHTS, WEIGHTS) * is_known
    expected = np.average((1 + np.sign(times - times[:, None])) / 2, weights=pairs)
    columns = np.array([LOWERS, UPPERS, times, WEIGHTS])
    assert concordance_of_times(*columns) == pytest.approx(expected)

    influence = on_concordance_of_times(Rows(times[:, None], LOWERS, WEIGHTS, None, UPPERS))
    without = [concordance_of_times(*np.delete(columns, row, 1)) for row in range(12)]
    np.testing.assert_allclose(influence[:12], expected - np.array(without), atol=1e-12)


def test_turnbulls_curve_is_kaplan_and_meiers_where_rows_are_only_right_censored():
    lowers, is_event = np.minimum(TIMES, 150), (KINDS > 0) & (TIMES < 150)
    found = turnbull(lowers, np.where(is_event, lowers, np.inf), WEIGHTS)
    expected = kaplan_meier(np.where(is_event, lowers, -lowers), WEIGHTS)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_turnbulls_curve_finds_the_times_between_visits():
    visits = np.sort(np.random.default_rng(1).integers(1, 20, (2, ROWS)) * 10, axis=0)
    ends = np.vstack([0 * TIMES, visits, np.inf * TIMES])
    seen = (visits < TIMES).sum(axis=0)
    times, shares = turnbull(np.choose(seen, ends), np.choose(seen + 1, ends), np.ones(ROWS))
    np.testing.assert_allclose(shares, (times[:, None] < TIMES).mean(axis=1), atol=0.08)


def unchanged(frame):
    return frame


@pytest.mark.parametrize(
    ("spelling", "options"),
    [
        ("", {}),
        ("NA", {"shard_format": "binary"}),
        ("Inf", {}),
        ("inf", {"where": "upper > 0"}),
        ("+Infinity", {"steps": [unchanged]}),
    ],
)
def test_a_missing_and_an_infinite_upper_bound_are_alike(spelling, options):
    path = write(TABLE.replace(np.inf, np.nan).to_csv(index=False, na_rep=spelling))
    report, model = in_process(path, **options)
    np.testing.assert_array_equal(times_of(model), times_of(in_process()[1]))
    assert model.feature_names == ["a", "b"]
    model.save_model("model.ubj")
    scores = gbdtlaunch.predict("model.ubj", path, steps=options.get("steps")).scores
    assert scores["aft-nloglik"] == pytest.approx(report.history["train-aft-nloglik"][-1])


def test_the_dataset_says_how_its_times_were_read():
    exact, right, left, between = np.bincount(KINDS)
    notice = f"{exact} exact, {right} right-censored, {left} left-censored, {between} interval"
    assert notice in " ".join(gbdtlaunch.shard(TABLE, **COLUMNS).notices)


def test_the_upper_bound_may_be_derived_from_a_column_of_events_which_is_then_no_feature():
    table = TABLE.assign(time=TIMES, event=(KINDS > 0).astype(int)).drop(columns="upper")
    derive = {"upper": "CASE WHEN event = 1 THEN time END"}
    assert "--drop event" in refusal(in_process, table, derive=derive).remedy
    report, model = in_process(table, derive=derive, drop=["event"])
    spelled_out = TABLE.assign(time=TIMES, upper=np.where(KINDS > 0, TIMES, np.nan))
    np.testing.assert_array_equal(times_of(model), times_of(in_process(spelled_out)[1]))
    model.save_model("model.ubj")
    scores = gbdtlaunch.predict("model.ubj", table).scores
    assert scores["aft-nloglik"] == pytest.approx(report.history["train-aft-nloglik"][-1])
    assert gbdtlaunch.evaluate("model.ubj", table).scores == pytest.approx(scores)
    assert len(gbdtlaunch.predict("model.ubj", table[["a", "b"]]).to_dicts()) == ROWS


@pytest.mark.parametrize(
    ("bounds", "cause", "column"),
    [
        ("-3,", "is below 0", "time"),
        (",4", "lower bound (0 if there is none) is missing", "time"),
        ("inf,inf", "is infinite", "time"),
        ("5,1", "below the lower bound", "upper"),
        ("5,-inf", "below the lower bound", "upper"),
        ("0,0", "time 0", "upper"),
        ("5,soon", "not a number", "upper"),
        ("5,1e39", "too large", "upper"),
    ],
)
def test_impossible_bounds_are_refused_by_line_and_column(bounds, cause, column):
    lines = TABLE.to_csv(index=False).splitlines()
    lines[400] = f"{bounds},1,1,1"
    refused = refusal(gbdtlaunch.shard, write("\n".join(lines)), **COLUMNS)
    assert len(refused.problems) == 1
    assert cause in refused.cause
    assert "line 401" in refused.place
    assert column in refused.place


def error(prediction, label, weight):
    return float(np.mean(prediction - label))


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (TABLE.drop(columns="upper"), {"label_upper": None, "params": AFT}, "requires --label-u"),
        (TABLE, {"params": {"objective": "survival:cox"}}, "would ignore the bounds"),
        (TABLE, {"label_upper": "time"}, "two roles"),
        (TABLE, {"task": "multiclass"}, "the task is multiclass"),
        (TABLE, {"label": "time,a"}, "requires one label"),
        (TABLE, {"derive": {"c": "upper + a"}}, "uses the label"),
        (TABLE, {"experts": 2}, "censored labels"),
        (TABLE, {"metric_function": error, "validation": 0.2}, "two bounds"),
        (TABLE, {"params": {"eval_metric": "rmse"}}, "not a metric"),
        (TABLE.assign(upper=np.nan), {}, "no event"),
        (TABLE.assign(time=0, upper=TIMES), {}, "left-censored"),
        (TABLE.assign(time=LOWERS * 1e9, upper=UPPERS * 1e9), {}, "too large"),
    ],
)
def test_what_censored_labels_cannot_do_is_refused(table, options, cause):
    assert cause in str(refusal(gbdtlaunch.plan, table, **OPTIONS | options))


def test_rows_without_usable_bounds_are_predicted_and_left_unscored():
    in_process()[1].save_model("model.ubj")
    model, whole = gbdtlaunch.load("model.ubj"), gbdtlaunch.predict("model.ubj", TABLE)
    with_bad = pd.concat([TABLE, TABLE[:2].assign(time=9, upper=1)], ignore_index=True)
    for rows in (with_bad, with_bad.replace(np.inf, None).to_dict("records")):
        predicted = model.predict(rows)
        assert predicted.scores == pytest.approx(whole.scores)
        assert any(each.startswith("2 rows with no known") for each in predicted.notices)

    unbounded = model.predict(TABLE.drop(columns="upper"))
    assert not unbounded.scores
    assert "no column 'upper'" in " ".join(unbounded.notices)
    assert "upper" in refusal(gbdtlaunch.evaluate, model, TABLE.drop(columns="upper")).cause
    bare = write(TABLE[["w", "a", "b"]].to_csv(index=False, header=False))
    assert model.predict(bare).to_dicts() == whole.to_dicts()


def test_evaluate_scores_each_model_by_its_own_distribution():
    for name, params in (("ours", noise("normal", 0.7)), ("other", noise("extreme", 4))):
        in_process(params=params)[1].save_model(f"{name}.ubj")
    table = TABLE.assign(b=X[:, 1] + 0.1)  # so that these are not the rows that they trained on
    found = gbdtlaunch.evaluate("ours.ubj", table, against="other.ubj", by="a").to_dict()
    assert found["against"] == pytest.approx(gbdtlaunch.predict("other.ubj", table).scores)
    assert (found["metric"], found["verdict"]) == ("aft-nloglik", "better")
    ranked = gbdtlaunch.evaluate("ours.ubj", table, against="other.ubj", metric="concordance")
    difference = ranked.to_dict()["difference"]
    assert difference["low"] < difference["value"] < difference["high"]


def test_early_stopping_takes_a_higher_accuracy_for_better():
    params = {"eval_metric": METRICS[0], "early_stopping_rounds": 3}
    report, model = in_process(params=params, validation=0.3, rounds=30)
    accuracies = report.history[f"validation-{METRICS[0]}"]
    assert model.num_boosted_rounds() == np.argmax(accuracies) + 1 > 1


def test_a_search_finds_the_scale_of_the_noise():
    space = {"aft_loss_distribution_scale": [0.2, 0.7, 5]}
    options = OPTIONS | {"validation": 0.3, "trials": 4, "space": space}
    _, model = run_in_process(plan_tuning(TABLE, None, options))
    model.save_model("model.ubj")
    assert gbdtlaunch.predict("model.ubj", TABLE).scores["aft-nloglik"] < 2
    assert '"aft_loss_distribution_scale": 0.7' in model.attr("gbdtlaunch_metrics")


@pytest.mark.slow
def test_a_run_is_reported_explained_and_continued():
    run = gbdtlaunch.train(TABLE, validation=0.3, **OPTIONS)
    report = gbdtlaunch.report(run)
    assert "times" in report.figures()
    assert "interval-censored" in Path(report.path).read_text()
    answers = pl.from_dicts(gbdtlaunch.predict(run, TABLE, contributions=True).to_dicts())
    margins = answers.select(pl.sum_horizontal(pl.col("^contribution_.*$"))).to_series()
    np.testing.assert_allclose(margins.exp(), answers["prediction"], rtol=1e-5)
    child = gbdtlaunch.train(TABLE, from_=run, validation=0.3, rounds=3, threads=1)
    assert child.metrics["train-aft-nloglik"] < run.metrics["train-aft-nloglik"]
