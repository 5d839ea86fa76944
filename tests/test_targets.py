"""Several targets: `--label A,B`, from the table to the served prediction."""

import json

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn import metrics

import gbdtlaunch
from gbdtlaunch.api.launching import plan_tuning
from gbdtlaunch.common import machine
from gbdtlaunch.runtime.objectives.objective import OBJECTIVES
from gbdtlaunch.runtime.training import target_intercepts
from gbdtlaunch.runtime.training.loading import intercept
from gbdtlaunch.store import workspace
from tests.handler import IMAGE, handler
from tests.runtime.in_process import run_in_process
from tests.support import all_lines, cli_json, refusal, slow_except

FEATURES, AMOUNTS, FLAGS = ["x0", "x1", "x2"], ["small", "large"], ["churn", "late"]
VECTORS = {"multi_strategy": "multi_output_tree"}
SHALLOW = {"max_depth": 3}


def table_of(labels, rows=600, seed=0):
    """Features of few values, so that our bins are plain XGBoost's."""
    random = np.random.default_rng(seed)
    x, noise = random.integers(-9, 10, (3, rows)) / 4, random.normal(size=(4, rows))
    columns = {
        "small": np.exp(x[0] / 2 + noise[0] / 5).round(3),
        "large": (500 + 40 * x[1] * x[2] + 10 * noise[1]).round(1),
        "churn": np.where(x[0] + noise[2] > 1.8, "gone", "stayed"),  # the rare class sorts first
        "late": (x[1] + noise[3] > 0).astype(int),
        "weight": random.integers(0, 4, rows),
    }
    return pd.DataFrame(
        {name: columns[name] for name in labels} | dict(zip(FEATURES, x, strict=True))
    )


def coded(table):
    return np.column_stack([table["churn"] == "gone", table["late"]]).astype(float)


def trained(table, label, params=None, rounds=6, **options):
    """The plan's parameters, the worker's report and the model's file."""
    params = SHALLOW | (params or {})
    plan = gbdtlaunch.plan(table, label=label, params=params, rounds=rounds, shards=2, **options)
    report, _ = run_in_process(plan)
    return plan.params, report, f"{plan.request['storage']}/model.ubj"


def margins(model, table):
    booster = xgboost.Booster(model_file=model)
    return booster.inplace_predict(
        table[FEATURES].to_numpy(), predict_type="margin", validate_features=False
    )


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    """A weighted model of a label of text and one of numbers, with its validation rows."""
    with workspace.at(tmp_path_factory.mktemp("targets")):
        held_out, params = table_of([*FLAGS, "weight"], seed=1), {"eval_metric": "auc,logloss"}
        options = {"weight": "weight", "validation": held_out}
        table = table_of([*FLAGS, "weight"])
        run = gbdtlaunch.train(table, label="churn,late", params=params, rounds=6, **options)
        return run.model, held_out, run.status().history


@pytest.mark.parametrize(
    ("columns", "label", "expected"),
    [
        (["a", "b"], "b, A", ["b", "a"]),
        (["a", "b"], [1, "a"], ["b", "a"]),
        (["a", "b", "a,b"], "a,b", "a,b"),
        (["a", "b", "a,b"], ["a", "b"], ["a", "b"]),
        (["price, usd", "b"], "price, usd,b", ["price, usd", "b"]),
    ],
)
def test_commas_divide_labels_except_within_a_name(columns, label, expected):
    table = pd.DataFrame(
        np.random.default_rng(0).random((30, len(columns) + 1)), columns=[*columns, "x"]
    )
    assert gbdtlaunch.shard(table, label=label).label == expected


def test_a_repeated_flag_adds_a_label_instead_of_leaving_the_first_as_a_feature():
    table_of(AMOUNTS, 40).to_csv("data.csv", index=False)
    assert cli_json("shard", "data.csv", "--label", "small", "--label", "1")["label"] == AMOUNTS


def test_every_form_of_a_table_gives_the_same_rows():
    table = table_of(AMOUNTS, 40)
    x, y = table[FEATURES], table[AMOUNTS]
    table[["x0", "large", "x1", "x2", "small"]].to_csv("bare.csv", header=False, index=False)

    def rows(data, **options):
        dataset = gbdtlaunch.shard(data, shards=1, order="keep", shard_format="csv", **options)
        return dataset.label, np.loadtxt(all_lines(dataset), delimiter=",").tolist()

    numbered = ["label_0", "label_1"], table.to_numpy().tolist()
    assert rows((x, y)) == rows(table, label=AMOUNTS) == (AMOUNTS, numbered[1])
    assert rows((x.to_numpy(), y.to_numpy())) == rows("bare.csv", label="4,1") == numbered
    assert rows((x.to_numpy(), sparse.csr_matrix(y))) == numbered
    assert rows((x, y.to_numpy()), label=["p", "q"])[0] == ["p", "q"]
    assert gbdtlaunch.shard((sparse.csr_matrix(x), y.to_numpy())).label == numbered[0]


def test_each_label_has_its_own_positive_class():
    table = table_of(FLAGS).assign(late=lambda t: np.where(t["late"], "Yes", "no"))
    dataset = gbdtlaunch.shard(table, label=FLAGS, shards=1, order="keep", shard_format="csv")
    assert (dataset.task, dataset.classes) == ("binary", [["stayed", "gone"], ["no", "Yes"]])
    written = np.loadtxt(all_lines(dataset), delimiter=",")[:, :2]
    np.testing.assert_array_equal(written, coded(table_of(FLAGS)))
    named = gbdtlaunch.shard(table, label=FLAGS, positive="stayed,yes")
    assert named.classes == [["gone", "stayed"], ["no", "Yes"]]
    only_stayed = table[table["churn"] == "stayed"]
    assert gbdtlaunch.shard(only_stayed, like=named).classes == named.classes
    assert "is new" in refusal(gbdtlaunch.shard, table.assign(late="maybe"), like=named).cause
    assert "churn: " in refusal(gbdtlaunch.plan, dataset, params={"scale_pos_weight": 3}).cause


def test_a_row_that_lacks_one_label_is_refused_or_set_aside():
    table = table_of(AMOUNTS, 40)
    table.loc[7, "large"] = np.nan
    refused = refusal(gbdtlaunch.shard, table, label=AMOUNTS)
    assert "the label is missing" in refused.cause
    assert "large" in refused.place
    assert gbdtlaunch.shard(table, label=AMOUNTS, bad_rows="skip").rows == 39


@pytest.mark.parametrize(
    ("label", "options", "cause"),
    [
        ("small,late", {}, "two classes in 'late'; amounts in 'small'"),
        ("late,weight", {}, "more than two classes in 'weight'"),
        ("late,late", {}, "two roles"),
        (FLAGS, {"task": "multiclass"}, "not multiclass"),
        (FLAGS, {"positive": "a,b,c"}, "3 classes are named for 2 labels"),
        (FLAGS, {"sample_negatives": 0.5}, "requires one label"),
        (FLAGS, {"types": {"x0": "target"}}, "target encoding requires one label"),
        (FLAGS, {"calibrate": True, "validation": 0.2}, "fitted to one label"),
        (FLAGS, {"threshold": "f1", "validation": 0.2}, "fitted to one label"),
        (FLAGS, {"experts": 2}, "requires one label"),
        (FLAGS, {"distribution": "classes"}, "multi"),
        (FLAGS, {"params": {"objective": "binary:hinge"}}, "takes only one label"),
        (AMOUNTS, {"offset": "x0"}, "requires one label"),
        (AMOUNTS, {"group": "weight"}, "requires one label"),
        (AMOUNTS, {"derive": {"leak": "large * 2"}}, "uses the label, 'large'"),
        (AMOUNTS, {"params": {"objective": "survival:cox"}}, "takes only one label"),
        (AMOUNTS, {"params": {"num_target": 3}}, "number of labels is 2"),
        ("small,x0", {"task": "regression", "params": {"objective": "reg:gamma"}}, "x0: reg:gamma"),
    ],
)
def test_what_cannot_have_several_labels_is_refused(label, options, cause):
    table = table_of([*AMOUNTS, *FLAGS, "weight"], 100)
    assert cause in refusal(gbdtlaunch.plan, table, label=label, **options).cause


@pytest.mark.parametrize(
    ("params", "since"),
    [
        ({"objective": "count:poisson"}, (3, 2)),
        (VECTORS, (3, 2)),
        (VECTORS | {"booster": "dart"}, (3, 3)),
        (VECTORS | {"monotone_constraints": {"x0": 1}}, (3, 4)),
        (VECTORS | {"interaction_constraints": [["x0", "x1"]]}, (3, 4)),
        (VECTORS | {"objective": "reg:absoluteerror"}, (3, 4)),
    ],
)
def test_what_an_xgboost_lacks_is_refused_by_its_version(monkeypatch, params, since):
    dataset = gbdtlaunch.shard(table_of(AMOUNTS, 50), label=AMOUNTS)
    monkeypatch.setattr(machine, "xgboost_version", lambda: since)
    assert gbdtlaunch.plan(dataset, params=params).params["num_target"] == 2
    monkeypatch.setattr(machine, "xgboost_version", lambda: (3, since[1] - 1))
    assert f"before XGBoost 3.{since[1]}" in refusal(gbdtlaunch.plan, dataset, params=params).cause


@pytest.mark.parametrize(
    "params",
    [{}, VECTORS, {"objective": "reg:gamma"}, {"objective": "binary:logistic"}],
    ids=["squared", "vectors", "gamma", "flags"],
)
def test_the_model_is_plain_xgboosts_with_a_label_of_two_dimensions(params):
    labels = FLAGS if params.get("objective") == "binary:logistic" else AMOUNTS
    table = table_of([*labels, "weight"])
    y = coded(table) if labels == FLAGS else table[labels].to_numpy()
    *_, model = trained(table, labels, params, weight="weight")
    means = np.average(y, axis=0, weights=table["weight"])
    matrix = xgboost.DMatrix(table[FEATURES], y, weight=table["weight"])
    plain = xgboost.train(SHALLOW | params | {"base_score": str(means.tolist())}, matrix, 6)
    expected = plain.predict(matrix, output_margin=True)
    np.testing.assert_allclose(margins(model, table), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "objective", [o for o in OBJECTIVES.values() if o.several_targets_since], ids=lambda o: o.name
)
def test_a_target_gets_the_model_that_it_would_get_alone(objective):
    if machine.xgboost_version() < objective.several_targets_since:
        pytest.skip("this XGBoost fits one label with it")
    labels = FLAGS if objective.task == "binary" else AMOUNTS
    table, params = table_of([*labels, "weight"], 200), {"objective": objective.name}
    if labels == AMOUNTS:
        table[labels] /= table[labels].max()
    options = {"params": params, "weight": "weight", "order": "keep", "rounds": 3}
    *_, together = trained(table, labels, **options)
    *_, alone = trained(table.drop(columns=labels[0]), labels[1], **options)
    np.testing.assert_allclose(margins(together, table)[:, 1], margins(alone, table), 1e-5, 1e-6)


def test_a_hold_out_names_the_target_whose_mean_differs_most():
    dataset = gbdtlaunch.shard(table_of(FLAGS), label=FLAGS[::-1], validation_where="x0 > 1")
    assert "Mean of 'churn'" in dataset.facts()
    without_gone = gbdtlaunch.shard(table_of(FLAGS), label=FLAGS, validation_where="x0 < -2")
    assert "No validation row is of class 'gone' in 'churn'." in without_gone.notices
    assert (
        "churn: auc" in refusal(gbdtlaunch.plan, without_gone, params={"eval_metric": "auc"}).cause
    )


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "reg:gamma", "num_parallel_tree": 2, "subsample": 0.7},
        {"objective": "reg:absoluteerror", "subsample": 0.7},
    ],
)
def test_where_a_model_holds_one_intercept_the_first_trees_hold_them(monkeypatch, params):
    table = table_of(AMOUNTS)
    *_, native = trained(table, AMOUNTS, params)
    for module in (intercept, target_intercepts):
        monkeypatch.setattr(module, "HOLDS_SEVERAL_INTERCEPTS", False)
    *_, model = trained(table, AMOUNTS, params)
    np.testing.assert_allclose(margins(model, table), margins(native, table), 1e-5, 1e-5)
    shape = json.loads(xgboost.Booster(model_file=model).save_config())["learner"]
    assert len(set(shape["learner_model_param"]["base_score"].strip("[]").split(","))) == 1


def test_an_average_counts_the_intercepts_in_its_first_trees_once(monkeypatch):
    table = table_of(AMOUNTS)
    table["large"] += np.random.default_rng(0).normal(0, 50, len(table))  # so that an average wins
    options = {"label": AMOUNTS, "validation": 0.5, "refit": False, "rounds": 10, "trials": 4}
    options |= {"space": {"seed": [0, 1, 2, 3]}, "params": {"subsample": 0.5, "eta": 0.6}}

    def chosen():
        return run_in_process(plan_tuning(table, 1, options))[0].chosen

    native = chosen()
    for module in (intercept, target_intercepts):
        monkeypatch.setattr(module, "HOLDS_SEVERAL_INTERCEPTS", False)
    found = chosen()
    assert len(found["trials"]) > 1
    assert found["value"] == pytest.approx(native["value"], rel=1e-4)


def test_predictions_and_scores_are_of_each_target_and_of_all(flags):
    model, table, history = flags
    result = gbdtlaunch.predict(model, table, out="out.csv", contributions=True)
    frame, y, weights = result.to_pandas(), coded(table), table["weight"]
    names = ["prediction_churn", "prediction_late", "probability_churn", "probability_late"]
    assert list(frame)[:4] == names
    chances = frame[names[2:]].to_numpy()
    np.testing.assert_allclose(chances, 1 / (1 + np.exp(-margins(model, table))), 1e-5)
    assert (
        frame["prediction_churn"].tolist()
        == np.where(chances[:, 0] > 0.5, "gone", "stayed").tolist()
    )
    assert frame["prediction_late"].tolist() == (chances[:, 1] > 0.5).astype(int).tolist()
    for number, label in enumerate(FLAGS):
        parts = frame[[f"contribution_{name}_{label}" for name in (*FEATURES, "bias")]]
        np.testing.assert_allclose(parts.sum(axis=1), margins(model, table)[:, number], atol=1e-5)
        loss = metrics.log_loss(y[:, number], chances[:, number], sample_weight=weights)
        assert result.scores[f"logloss_{label}"] == pytest.approx(loss, 1e-5)
    area = metrics.roc_auc_score(y, chances, sample_weight=weights)
    assert result.scores["auc"] == pytest.approx(area) == history["validation-auc"][-1]
    assert result.scores["logloss"] == pytest.approx(history["validation-logloss"][-1], 1e-5)
    assert not result.drifted


def test_a_target_is_scored_on_the_rows_that_have_its_label(flags):
    model, table, _ = flags
    whole = gbdtlaunch.load(model).predict(table).scores
    only_late = gbdtlaunch.load(model).predict(table.drop(columns="churn")).scores
    assert only_late == {name: score for name, score in whole.items() if name.endswith("_late")}
    gaps = table.assign(churn=table["churn"].where(table.index >= 100))
    scores = gbdtlaunch.load(model).predict(gaps.to_dict("records")).scores
    assert scores["auc_late"] == pytest.approx(whole["auc_late"])
    assert scores["auc_churn"] == gbdtlaunch.load(model).predict(table[100:]).scores["auc_churn"]
    assert gbdtlaunch.evaluate(model, gaps).scores == pytest.approx(scores)


def test_drift_names_the_target_whose_predictions_moved(flags):
    model, table, _ = flags
    moved = gbdtlaunch.predict(model, table.assign(x1=table["x1"].abs())).prediction_drift
    assert (moved["column"], moved["drifted"]) == ("prediction_late", True)


def test_models_are_compared_whatever_their_order_and_positive_classes(flags):
    model, table, _ = flags
    options = {"weight": "weight", "positive": [1, "stayed"], "rounds": 1}
    *_, weaker = trained(table_of([*FLAGS, "weight"]), FLAGS[::-1], **options)
    own = gbdtlaunch.predict(weaker, table).scores
    for metric in ("accuracy_churn", "auc_late", "logloss"):
        found = gbdtlaunch.evaluate(model, table, against=weaker, metric=metric)
        assert found.against[metric] == pytest.approx(own[metric], 1e-5)
        assert found.difference.low < found.difference.value < found.difference.high
    assert found.verdict == "better"
    training_rows = table_of([*FLAGS, "weight"])
    assert (
        "was trained on" in refusal(gbdtlaunch.evaluate, model, training_rows, against=weaker).cause
    )


def test_the_interval_is_the_jackknife_of_the_overall_score():
    models = [trained(table_of(AMOUNTS), AMOUNTS, rounds=rounds)[2] for rounds in (5, 4)]
    table = table_of(AMOUNTS, 200, seed=2)
    errors = [
        np.square(margins(each, table) - table[AMOUNTS].to_numpy()).mean(axis=1) for each in models
    ]
    ours, theirs = (np.sqrt((each.sum() - each) / 199) for each in errors)
    found = gbdtlaunch.evaluate(models[0], table, against=models[1]).difference
    assert found.value == pytest.approx(np.sqrt(errors[0].mean()) - np.sqrt(errors[1].mean()))
    assert found.high - found.low == pytest.approx(2 * 1.97 * np.std(ours - theirs) * 199**0.5, 0.1)


@pytest.mark.slow
def test_a_continued_model_is_one_of_as_many_rounds():
    table = table_of(AMOUNTS)
    *_, parent = trained(table, AMOUNTS, VECTORS, rounds=3)
    child = gbdtlaunch.train(table, from_=parent, rounds=3).model
    np.testing.assert_allclose(
        margins(child, table), margins(trained(table, AMOUNTS, VECTORS)[2], table), 1e-5
    )
    other_order = gbdtlaunch.shard(table, label=AMOUNTS[::-1])
    assert "labels are other" in str(refusal(gbdtlaunch.plan, other_order, from_=parent))


def squared_error(margin, label):
    return margin - label, 1.0


def worst_error(prediction, label, weight):
    return abs(prediction - label).mean(axis=0).max()


@pytest.mark.slow
def test_a_users_functions_get_a_column_for_each_target():
    table, held_out = table_of(AMOUNTS), table_of(AMOUNTS, seed=1)
    functions = {"objective_function": squared_error, "metric_function": worst_error}
    _, report, model = trained(table, AMOUNTS, validation=held_out, **functions)
    np.testing.assert_allclose(
        margins(model, table), margins(trained(table, AMOUNTS)[2], table), 1e-5
    )
    worst = gbdtlaunch.predict(model, held_out).scores["mae_large"]
    assert report.history["validation-worst_error"][-1] == pytest.approx(worst)


@pytest.mark.parametrize(
    ("name", "labels", "params"),
    slow_except(
        [
            ("flags", FLAGS, {"eval_metric": "aucpr", "colsample_bynode": 0.7}),
            ("vectors", AMOUNTS, VECTORS),
            ("medians", AMOUNTS, {"objective": "reg:absoluteerror"}),
        ],
        "flags",
    ),
)
def test_the_model_is_the_same_at_any_count(name, labels, params):
    table = table_of([*labels, "weight"]).assign(x3=np.random.default_rng(1).normal(size=600))
    dataset = gbdtlaunch.shard(table, label=labels, weight="weight", validation=0.2, shards=2)
    options = {"params": params | {"subsample": 0.8, "early_stopping_rounds": 3}, "rounds": 8}
    report, alone = run_in_process(gbdtlaunch.plan(dataset, **options))
    run = gbdtlaunch.train(dataset, instances=2, **options)
    rows = xgboost.DMatrix(table[alone.feature_names])
    together = xgboost.Booster(model_file=run.model)
    np.testing.assert_allclose(together.predict(rows), alone.predict(rows), 1e-6)
    for metric, scores in run.status().history.items():
        assert scores == pytest.approx(report.history[metric], 1e-5)
    if name == "vectors":
        assert {"residuals_small", "errors_large"} <= gbdtlaunch.report(run).figures().keys()


@pytest.mark.slow
def test_an_exported_model_answers_as_predict_does(flags):
    model, table, _ = flags
    rows = table[FEATURES][:5].to_dict("records")
    gbdtlaunch.export(model, "model.tar.gz", image_version=IMAGE, region="us-east-1")
    with handler() as answer:
        assert answer("model.tar.gz", rows) == gbdtlaunch.load(model).predict(rows).to_dicts()


@pytest.mark.slow
def test_the_estimators_take_a_y_of_two_dimensions():
    table = table_of([*AMOUNTS, *FLAGS])
    x, y = table[FEATURES], table[FLAGS].astype(str).to_numpy()
    classifier = gbdtlaunch.Classifier(rounds=5, positive=["gone", "1"], validation=(x, y)).fit(
        x, y
    )
    chances, predicted = classifier.predict_proba(x), classifier.predict(x)
    assert (predicted == y).mean(axis=0).min() > 0.8
    np.testing.assert_array_equal(chances > 0.5, predicted == ["stayed", "1"])
    regressor = gbdtlaunch.Regressor(rounds=20).fit(x, table[AMOUNTS])
    assert regressor.score(x, table[AMOUNTS]) > 0.9
