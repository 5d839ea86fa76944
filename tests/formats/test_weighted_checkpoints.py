"""A weighted run goes on with the bins that its checkpoint's trees were grown on."""

import shutil
import zlib
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
import xgboost

from gbdtlaunch.runtime.job import Channel, Job, ShardFile
from gbdtlaunch.runtime.run_directory import RunDirectory
from gbdtlaunch.runtime.training import checkpoint
from gbdtlaunch.runtime.training.worker import run_worker

X = np.arange(400.0)
LABELS, WEIGHTS = X * X // 7 % 50 + X, 1 + (X // 40) ** 3


def go_on(store, rounds):
    """The samples are this job's checkpoints after three rounds."""
    shard = store.folder / "shard.csv"
    np.savetxt(shard, np.column_stack([LABELS, WEIGHTS, X]), "%d", ",")
    job = Job(
        run="run",
        storage=str(store.folder),
        instances=1,
        threads=1,
        tracker_host="",
        train=Channel([ShardFile(str(shard), len(X), zlib.crc32(shard.read_bytes()))], [[0]], 1),
        validation=None,
        weighted=True,
        grouped=False,
        categories=[0],
        params={
            "objective": "reg:squarederror",
            "tree_method": "hist",
            "max_bin": 8,
            "eval_metric": ["rmse"],
        },
        rounds=rounds,
        early_stopping_rounds=None,
        feature_names=None,
        model_attributes={},
        checkpoint_seconds=0,
    )
    run_worker(job, 0, store, MagicMock())
    return checkpoint.load(store.checkpoint, job)


def thresholds(model):
    return set(xgboost.Booster(model_file=model).trees_to_dataframe()["Split"].dropna())


@pytest.mark.parametrize(("version", "weighted_bins"), [(1, False), (2, True)])
def test_a_resumed_run_keeps_its_bins_and_reports_its_true_loss(tmp_path, version, weighted_bins):
    store = RunDirectory(tmp_path)
    shutil.copy(
        Path(__file__).with_name("checkpoints") / f"weighted-v{version}.zip", store.checkpoint
    )
    before = thresholds(go_on(store, rounds=3).model)
    go_on(store, rounds=5)
    last = go_on(store, rounds=7)

    assert last.weighted_bins == weighted_bins
    assert thresholds(last.model) == before
    errors = xgboost.Booster(model_file=last.model).inplace_predict(X[:, None]) - LABELS
    rmse = np.sqrt(np.average(errors**2, weights=WEIGHTS))
    assert last.history["train-rmse"][6] == pytest.approx(rmse, rel=1e-5)
