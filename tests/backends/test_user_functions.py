"""Training with a user's own loss and metric."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.special import expit, softmax

import gbdtlaunch
from tests.backends.sagemaker.fixtures import STACK
from tests.runtime.in_process import run_in_process
from tests.support import learnable, predict, refusal, slow_except, write

ROWS = 600


def asymmetric(margin, label):
    cost = np.where(margin < label, 4.0, 1.0)
    return cost * (margin - label), cost


def costly_misses(margin, label):
    p, cost = expit(margin), 1 + 2 * label
    return cost * (p - label), cost * p * (1 - p)


def smoothed(margin, label):
    p = softmax(margin, axis=1)
    return p - (0.9 * np.eye(3)[label] + 0.1 / 3), 2 * p * (1 - p)


def median_error(prediction, label, weight):
    """No mean over workers gives this."""
    if prediction.ndim == 2:
        prediction, label = prediction[np.arange(len(label)), label], 1
    return np.median(weight * np.abs(prediction - label))


def closeness(prediction, label, weight):
    return -median_error(prediction, label, weight)


LOSSES = {"regression": asymmetric, "binary": costly_misses, "multiclass": smoothed}


def table(task="regression", seed=0):
    """Features have few values, so plain XGBoost chooses the same bins."""
    labels, x = learnable(task, ROWS, 3, seed)
    frame = pd.DataFrame(np.round(x * 3), columns=["a", "b", "c"])
    return frame.assign(label=labels.astype(np.float32), w=np.arange(ROWS) % 4 / 2 + 0.5)


def dataset(task="regression"):
    table(task, 1).to_parquet("held.parquet")
    options = {"positive": 1} if task == "binary" else {}
    return gbdtlaunch.shard(table(task), validation="held.parquet", weight="w", shards=2, **options)


@pytest.mark.parametrize(
    ("task", "options"),
    slow_except(
        [
            ("regression", {}),
            ("binary", {}),
            ("multiclass", {"distribution": "classes"}),
        ],
        "regression",
    ),
)
def test_two_workers_match_plain_xgboost_and_score_all_validation_rows(task, options):
    loss, train, held = LOSSES[task], table(task), table(task, 1)
    functions = {"objective_function": loss, "metric_function": median_error}
    params = {"max_depth": 3, "base_score": 0.4}
    run = gbdtlaunch.train(
        dataset(task), instances=2, rounds=6, params=params, **functions, **options
    )

    def weighted(margin, matrix):
        label = matrix.get_label().astype(int if task == "multiclass" else np.float32)
        return [(part.T * matrix.get_weight()).T for part in loss(margin, label)]

    features = ["a", "b", "c"]
    params |= {name: run.params[name] for name in ("objective", "num_class") if name in run.params}
    matrix = xgboost.DMatrix(train[features], train["label"], weight=train["w"])
    plain = xgboost.train(params | {"nthread": 1}, matrix, 6, obj=weighted)
    assert predict(run, train[features]) == pytest.approx(plain.predict(matrix), abs=1e-5)

    labels = held["label"].to_numpy(int if task == "multiclass" else float)
    expected = median_error(predict(run, held[features]), labels, held["w"].to_numpy())
    assert run.metrics["validation-median_error"] == pytest.approx(expected, rel=1e-6)


@pytest.mark.slow
def test_sampled_training_stops_at_the_highest_value_as_one_worker_does(our_worker):
    params = {"subsample": 0.7, "early_stopping_rounds": 3, "eta": 0.6}
    options = {"objective_function": asymmetric, "metric_function": closeness, "maximize": True}
    run = gbdtlaunch.train(dataset(), instances=2, params=params, yes=True, **options, **our_worker)
    status = run.status()
    scores = status.history["validation-closeness"]
    assert 1 < status.best_round == np.argmax(scores) + 1 == len(scores) - 3
    _, alone = run_in_process(gbdtlaunch.plan(dataset(), params=params, **options))
    features = table()[["a", "b", "c"]]
    assert predict(run, features) == pytest.approx(alone.inplace_predict(features), abs=1e-5)


@pytest.mark.slow
def test_the_builtin_algorithm_is_not_given_a_function(aws):
    options = {"backend": "sagemaker", "stack": STACK, "objective_function": asymmetric}
    data = gbdtlaunch.shard(table().drop(columns="w"), shards=1)
    assert gbdtlaunch.plan(data, **options).to_dict()["mode"] == "script"
    assert "no code of yours" in refusal(gbdtlaunch.plan, data, mode="builtin", **options).cause


@pytest.mark.slow
def test_a_search_keeps_the_trial_with_the_highest_value():
    options = {"objective_function": asymmetric, "metric_function": closeness, "maximize": True}
    space = {"eta": [0.3, 0.001]}
    search = gbdtlaunch.tune(table(), folds=2, trials=2, rounds=5, space=space, **options)
    assert search.to_dict()["metric"] == "validation-closeness"
    assert search.best.params.get("eta", 0.3) == 0.3
    assert "asymmetric" in refusal(search.out_of_fold, table()).cause
    out = search.out_of_fold(table(), objective_function=asymmetric).to_pandas()
    assert (out["prediction"] - table()["label"]).mean() > 0.03  # squared error would give about 0


FAILING_ONCE = """from pathlib import Path

Path({mark!r}).with_name("ran").touch()
calls = []

def loss(margin, label):
    calls.append(1)
    if len(calls) > 4 and not Path({mark!r}).exists():
        raise KeyError("no mark")
    return margin - label, 1
"""


def test_a_failed_run_goes_on_only_with_the_same_function_named_again():
    mark = Path("mark").absolute()
    source = FAILING_ONCE.format(mark=str(mark))
    write(source, "losses.py")
    write(source + "# edited\n", "edited.py")
    data, given = dataset(), {"objective_function": "losses.py:loss"}
    with pytest.raises(gbdtlaunch.RunFailed, match=r"losses.py, line 9: raise KeyError") as caught:
        gbdtlaunch.train(data, rounds=8, name="nightly", **given)
    run = caught.value.run
    assert "line 9, in loss" in run.logs()

    Path("ran").unlink()
    edited = {"objective_function": "edited.py:loss"}
    for verb, subject, options in [
        (gbdtlaunch.resume, run.id, {}),
        (gbdtlaunch.replay, run.id, {}),
        (gbdtlaunch.train, data, {"rounds": 8, "name": "nightly"}),
        (gbdtlaunch.train, None, {"config": run.to_dict()["config"]}),
    ]:
        assert "loss (sha256" in refusal(verb, subject, **options).cause
        assert refusal(verb, subject, **options, **edited).cause.count("sha256") == 2
    added = given | {"metric_function": closeness}
    assert "began without" in refusal(gbdtlaunch.resume, run.id, **added).cause
    assert "loss (sha256" in gbdtlaunch.Run(run.id).facts()["Own loss"]
    assert not Path("ran").exists()

    mark.touch()
    assert gbdtlaunch.train(data, rounds=8, name="nightly", **given).id == run.id
    Path("ran").unlink()
    assert "rmse" in gbdtlaunch.predict(run.id, table()).scores
    assert "parent minimised" in refusal(gbdtlaunch.plan, data, from_=run.id).cause
    assert not Path("ran").exists()


def rmse(prediction, label, weight):
    return 0.0


def auc(prediction, label, weight):
    return 0.0


def faulty(margin, label):
    return margin.get_label()


@pytest.fixture(scope="module")
def validated(tmp_path_factory):
    to = tmp_path_factory.mktemp("validated")
    return gbdtlaunch.shard(table(), validation=0.2, shards=2, to=str(to))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"objective_function": faulty}, "in faulty\n    return margin.get_label()"),
        ({"objective_function": asymmetric, "experts": 2}, "--experts"),
        ({"objective_function": asymmetric, "params": {"objective": "survival:cox"}}, "compares"),
        (
            {"objective_function": asymmetric, "params": {"objective": "reg:absoluteerror"}},
            "leaves",
        ),
        ({"objective_function": asymmetric, "params": {"scale_pos_weight": 3}}, "part of the loss"),
        ({"metric_function": closeness, "params": {"objective": "rank:ndcg"}}, "no groups"),
        ({"objective_function": asymmetric, "params": {"booster": "dart"}}, "dart drops"),
        ({"metric_function": rmse}, "named rmse already"),
        ({"metric_function": auc}, "--maximize"),
        ({"maximize": True}, "requires --metric-function"),
        ({"set": {"model.metric_function": "losses.py:f"}}, "cannot name code"),
    ],
)
def test_what_cannot_work_is_refused_when_planning(validated, options, words):
    assert words in str(refusal(gbdtlaunch.plan, validated, **options))


def test_a_metric_requires_validation_rows():
    assert (
        "has none"
        in refusal(gbdtlaunch.plan, table(), metric_function=closeness, preset="xgboost").cause
    )
