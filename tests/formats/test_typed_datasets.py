"""Version 2 of the manifest and of the model's attribute, and version 1 of the reuse record.

The samples are of a Parquet table with a vector column, in binary shards, with --missing -999.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xgboost

from gbdtlaunch import Dataset, predict, train
from gbdtlaunch.data.datasets.reuse import ReuseRecord


@pytest.fixture
def dataset(workspace):
    shutil.copytree(Path(__file__).with_name("v2"), workspace)
    [folder] = workspace.glob("datasets/*")
    return Dataset(folder)


def test_binary_shards_open_and_train(dataset):
    assert (dataset.manifest.version, dataset.classes) == (2, ["no", "yes"])
    assert dataset.features == ["point_0", "point_1", "code", "age"]
    shards = [np.fromfile(shard["uri"], "<f4") for shard in dataset.to_dict()["train"]]
    rows = np.concatenate(shards).reshape(40, 5)
    expected = [[i >= 20, i, i % 2 / 2, i % 2, 30 + i % 3 if i % 10 else np.nan] for i in range(40)]
    np.testing.assert_array_equal(rows[rows[:, 1].argsort()], expected)
    assert train(dataset, rounds=1).state == "completed"


def test_a_model_predicts_from_vectors_with_its_own_markers(dataset, workspace):
    model = workspace / "model.ubj"
    about = json.loads(xgboost.Booster(model_file=model).attr("gbdtlaunch"))
    assert (about["version"], about["dataset"]) == (2, dataset.id)
    assert about["encoding"]["missing"] == ["-999"]
    table = pl.DataFrame({"age": [-999, 31], "code": ["7", "07"], "point": [[1, 0], [39, 0]]})
    result = predict(model, table)
    assert (result.to_polars()["prediction"].to_list(), result.notices) == (["no", "yes"], [])


def test_a_reuse_record_names_its_dataset_and_notices(dataset, workspace):
    [path] = workspace.glob("reuse/*")
    record = ReuseRecord.load(path)
    assert (record.version, record.dataset, record.notices) == (1, dataset.id, dataset.notices)
