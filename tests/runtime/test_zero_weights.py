"""A row of weight 0 is as if it were not in the table, whatever else it holds."""

from dataclasses import replace
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
import pytest
import xgboost

import gbdtlaunch
from gbdtlaunch.runtime.job import Job
from gbdtlaunch.runtime.run_directory import RunDirectory
from gbdtlaunch.runtime.training.worker import run_worker
from tests.runtime.in_process import run_in_process
from tests.sparse import as_csr, as_libsvm
from tests.support import predict, write

ROWS, JUNK = 600, 200
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(ROWS + JUNK, 3)).astype(np.float32)
X[:, 2] = np.round(X[:, 2])
X[ROWS:] *= 1.7  # between the others' values, and beyond their extremes
SIGNAL = np.where(np.arange(len(X)) < ROWS, X[:, 0] + X[:, 1] * X[:, 2], 4)
WEIGHTS = np.append(RANDOM.integers(1, 9, ROWS) / 4, np.zeros(JUNK))
PARAMS = {"max_depth": 3, "max_bin": 16}


def table(rows, **columns):
    features = dict(zip("abc", X.T, strict=True))
    return pd.DataFrame({"label": np.exp(SIGNAL / 3), "w": WEIGHTS} | features | columns)[:rows]


@pytest.mark.parametrize(
    ("params", "options"),
    [
        ({}, {}),
        ({"tree_method": "exact"}, {}),
        ({"objective": "survival:cox"}, {}),
        ({}, {"experts": 2}),
    ],
    ids=["hist", "exact", "cox", "experts"],
)
def test_they_do_not_change_the_model(params, options):
    options = {"weight": "w", "rounds": 4, "params": PARAMS | params} | options
    plans = (gbdtlaunch.plan(table(rows), threads=1, **options) for rows in (ROWS, len(X)))
    (_, clean), (report, padded) = map(run_in_process, plans)
    np.testing.assert_allclose(padded.inplace_predict(X), clean.inplace_predict(X), rtol=1e-5)
    assert report.rows == len(X)


@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:absoluteerror"])
def test_a_worker_may_have_no_other_rows(objective):
    options = {"weight": "w", "rounds": 4, "params": PARAMS | {"objective": objective}}
    whole = table(len(X))[-2 * JUNK :]
    clean = gbdtlaunch.train(whole[:JUNK], **options)
    padded = gbdtlaunch.train(whole, instances=2, shards=2, order="keep", **options)
    np.testing.assert_allclose(predict(padded, X), predict(clean, X), rtol=1e-5)


def test_groups_of_weight_0_do_not_change_a_ranking():
    groups = np.arange(len(X)) // 10
    columns = {"label": np.digitize(SIGNAL, [0, 1]), "q": groups, "w": WEIGHTS[groups * 10]}
    options = {"weight": "w", "group": "q", "rounds": 4, "params": PARAMS}
    clean = gbdtlaunch.train(table(ROWS, **columns), **options)
    padded = gbdtlaunch.train(table(len(X), **columns), instances=2, **options)
    np.testing.assert_allclose(predict(padded, X), predict(clean, X), atol=1e-5)


def test_they_do_not_change_a_model_of_sparse_rows():
    matrix = as_csr(np.where(X > -1, X, np.nan))
    labels = [f"{int(value > 0)}:{weight}" for value, weight in zip(SIGNAL, WEIGHTS, strict=True)]
    answers = []
    for rows, instances in ((ROWS, 1), (len(X), 2)):
        file = write(as_libsvm(matrix[:rows], labels[:rows]), f"{rows}.libsvm")
        run = gbdtlaunch.train(file, instances=instances, rounds=4, params=PARAMS)
        answers.append(predict(run, matrix.toarray()))
    np.testing.assert_allclose(*answers, rtol=1e-5)


def test_a_checkpoint_whose_bins_counted_them_goes_on_with_those_bins():
    job = Job.from_dict(gbdtlaunch.plan(table(len(X)), weight="w", rounds=6, params=PARAMS).request)
    job, store = replace(job, checkpoint_seconds=0), RunDirectory(job.storage)
    store.folder.mkdir(parents=True)
    answers = []
    for launches in ([(6, True)], [(3, True), (6, False)], [(6, False)]):
        store.checkpoint.unlink(missing_ok=True)
        for rounds, keeps in launches:
            run_worker(replace(job, rounds=rounds, keeps_zero_weights=keeps), 0, store, MagicMock())
        answers.append(xgboost.Booster(model_file=store.model).inplace_predict(X))
    earlier, resumed, new = answers
    np.testing.assert_allclose(resumed, earlier, rtol=1e-5)
    assert not np.allclose(new, earlier, rtol=1e-3)
