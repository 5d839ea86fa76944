"""`Classifier` and `Regressor`, as scikit-learn's own tools use them."""

import os
import pickle
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import gbdtlaunch
from gbdtlaunch import Classifier, Regressor
from gbdtlaunch.api.estimators import notices, training

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 3))
Y = (X[:, 1] > 0).astype(int)
QUICK = {"rounds": 5, "shards": 1, "threads": 1}

# These checks fit nothing, or are refused before any process starts.
UNTRAINED = re.compile(
    "tags_renamed|tag_types|_repr$|_init|cloneable|unfitted|mixin|params_inv|set_params|constructible"
    "|complex|empty|no_nan|regression_target|fit1d|y_none"
)
# The others start a hundred fits, so only these run unless CHECK_ESTIMATOR=all.
SAMPLE = re.compile("equivalence_on_dense|dict_unchanged|subset_invariance|after_fitting")
SKIPPED = re.compile("array_api|format_decision_function")  # they would skip the whole test


def checks(kind):
    pairs = estimator_checks.estimator_checks_generator(kind(rounds=100, threads=1))
    return [(check.func.__name__, partial(check, estimator)) for estimator, check in pairs]


@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_scikit_learns_checks_that_train_nothing_pass(kind, monkeypatch):
    monkeypatch.setattr(training, "train", None)
    chosen = [check for name, check in checks(kind) if UNTRAINED.search(name)]
    assert len(chosen) > 10
    for check in chosen:
        check()


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_scikit_learns_checks_that_train_pass(kind, monkeypatch):
    is_whole = os.environ.get("CHECK_ESTIMATOR") == "all"
    for name, check in checks(kind):
        if SKIPPED.search(name) or not (is_whole or SAMPLE.search(name)):
            continue
        with monkeypatch.context() as patch:
            if kind is Classifier and "sample_weight_equivalence" in name:
                # The expected failures: they ask for 1e-7, which 32-bit probabilities cannot meet.
                close = partial(np.testing.assert_allclose, rtol=1e-5)
                patch.setattr(estimator_checks, "assert_allclose_dense_sparse", close)
            check()


def test_importing_the_package_needs_no_scikit_learn():
    code = (
        "import sys; sys.modules['sklearn'] = None\n"
        "from gbdtlaunch import *\n"
        "print('imported'); import gbdtlaunch; gbdtlaunch.Classifier"
    )
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ended.stdout == "imported\n"
    assert 'pip install ".[sklearn]"' in ended.stderr


@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (Regressor(), {"task": "regression"}),
        (
            Classifier(rounds=np.int64(7), max_depth=2, params={"eta": 0.1}, positive=0),
            {"task": "binary", "rounds": 7, "params": {"eta": 0.1, "max_depth": 2}, "positive": 0},
        ),
        (Classifier(random_state=3), {"task": "binary", "seed": 3, "params": {"random_state": 3}}),
    ],
)
def test_only_what_was_set_reaches_train(estimator, options, monkeypatch):
    def train(table, **given):
        raise LookupError(given)

    monkeypatch.setattr(training, "train", train)
    with pytest.raises(LookupError) as stopped:
        clone(estimator).fit(X, Y)
    assert stopped.value.args[0] == options | {"label": "label", "config": []}


def test_a_misspelt_parameter_is_refused():
    with pytest.raises(gbdtlaunch.Refused, match="Did you mean 'rounds'"):
        Regressor(round=3)


def test_a_classifier_keeps_its_own_classes_and_leaves_nothing_behind(caplog, monkeypatch):
    (scratch := Path("scratch").absolute()).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(notices, "_shown", set())
    Path("gbdtlaunch.yaml").write_text("data: {drop: [label]}")
    caplog.set_level("INFO", "gbdtlaunch")
    frame = pd.DataFrame({"note": [f"note {n}" for n in range(200)], "label": X[:, 1]})
    frame.index = pd.Index(Y, name="answer")  # which must not become a feature
    words = np.array(["01", "1", "NA"])[np.where(np.arange(200) < 9, 1, 2 * Y)]

    by_word = Classifier(**QUICK).fit(frame, words, sample_weight=words != "1")
    by_truth = Classifier(**QUICK, positive=False).fit(frame, pd.Series(Y, dtype="boolean"))
    assert by_truth.notices_[0] == by_word.notices_[0]
    assert caplog.text.count("'note' looks like an id") == 1
    assert "run-" not in caplog.text
    assert by_word.classes_.tolist() == ["01", "1", "NA"]
    assert by_word.predict(frame)[9:].tolist() == words[9:].tolist()
    assert by_word.predict_proba(frame).argmax(axis=1).tolist() == (2 * Y).tolist()
    assert by_word.feature_importances_.tolist() == [0, 1]

    restored = pickle.loads(pickle.dumps(by_truth))
    assert restored.predict(frame).dtype == bool
    assert restored.predict(frame).tolist() == (restored.predict_proba(frame)[:, 1] > 0.5).tolist()
    assert restored.score(frame, Y == 1) == 1
    assert not hasattr(clone(restored), "model_")
    assert sorted(map(str, Path().rglob("*"))) == ["gbdtlaunch.yaml", "scratch"]
    assert gbdtlaunch.load(restored.model_).columns == ["label"]


def test_a_regressor_is_the_model_that_train_gives():
    amounts, weights = X[:, 1] * 3, RANDOM.integers(1, 4, 200)
    matrix = sparse.csr_array(dense := np.where(X > 0, X, 0))
    estimator = Regressor(**QUICK, max_depth=2).fit(matrix, amounts, weights)
    table = matrix, pd.DataFrame({"label": amounts, "w": weights})
    run = gbdtlaunch.train(table, weight="w", params={"max_depth": 2}, **QUICK)
    expected = gbdtlaunch.predict(run, matrix).to_pandas()["prediction"].tolist()
    assert estimator.predict(matrix).tolist() == estimator.predict(dense).tolist() == expected
    assert estimator.feature_importances_[1] > 0.9


@pytest.mark.slow
def test_the_estimators_work_in_scikit_learns_tools():
    pipeline = make_pipeline(StandardScaler(), Regressor(**QUICK))
    assert min(cross_val_score(pipeline, X, X[:, 1], cv=2, error_score="raise")) > 0.8

    grid = {"max_depth": np.array([1, 4])}
    search = GridSearchCV(Regressor(**QUICK), grid, cv=[(range(150), range(150, 200))], refit=False)
    assert search.fit(X, X[:, 0] * (X[:, 1] > 0)).best_params_ == {"max_depth": 4}

    words = np.array(["no", "yes"])[Y]
    classifier = Classifier(**QUICK, validation=(X[:20], words[:20]))
    assert CalibratedClassifierCV(classifier, cv=2).fit(X, words).score(X, words) > 0.95
    assert not list(Path().iterdir())
