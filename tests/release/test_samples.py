"""What the release stored opens whole, and its models predict what they did."""

import json
import shutil
import zipfile

import numpy as np
import polars as pl
import pytest
import xgboost
from pyarrow import parquet

import gbdtlaunch
from gbdtlaunch import Dataset, Run, Study
from tests.release.restored import assert_predicted_as_before, assert_same_values, restore, trees
from tests.release.samples import CASES, SAMPLES, table_named, tables_to_predict

STORED = json.loads((SAMPLES / "documents.json").read_text())
TABLES = [(case, table) for case in CASES for table in tables_to_predict(case)]


@pytest.fixture(autouse=True)
def documents(workspace, tmp_path, monkeypatch):
    return restore(SAMPLES, tmp_path, monkeypatch)


@pytest.mark.parametrize("case", CASES)
def test_a_model_splits_on_every_feature(case, documents):
    """Otherwise a column could be encoded wrongly with no effect on the predictions."""
    booster = xgboost.Booster(model_file=documents["runs"][case]["model"])
    assert len(booster.get_score()) == booster.num_features()


@pytest.mark.parametrize(("case", "table"), TABLES, ids=[table for _, table in TABLES])
def test_a_model_file_alone_predicts_what_it_did(case, table, documents):
    model = shutil.copy(documents["runs"][case]["model"], "model.ubj")
    shutil.rmtree("workspace")
    gbdtlaunch.predict(model, table_named(table), out="out.csv")
    assert_predicted_as_before("out.csv", table)


@pytest.mark.parametrize("read", [parquet.read_table, pl.read_parquet], ids=["Arrow", "polars"])
def test_a_run_predicts_the_same_from_a_table_in_memory(read, documents):
    table = read(table_named("typed-new"))
    gbdtlaunch.predict(documents["runs"]["typed"]["run"], table, out="out.csv")
    assert_predicted_as_before("out.csv", "typed-new")


@pytest.mark.parametrize("case", CASES)
def test_a_dataset_opens_whole(case, documents):
    before = documents["datasets"][case]
    dataset = Dataset(before["dataset"])
    dataset.verify()
    assert_same_values(before, dataset.to_dict())
    assert dataset.notices == before["notices"]


@pytest.mark.parametrize("case", ["european", "typed"])
def test_a_model_trained_today_on_a_stored_dataset_has_its_encodings(case, documents):
    """The new model's answers for the raw table are its answers for the rows of the shards."""
    before = documents["datasets"][case]
    run = gbdtlaunch.train(before["dataset"], rounds=5, threads=1, params={"colsample_bynode": 0.3})
    shards = before["train"] + before["validation"]
    rows = np.vstack([np.loadtxt(shard["uri"], delimiter=",") for shard in shards])
    booster = xgboost.Booster(model_file=run.model)
    expected = booster.inplace_predict(rows[:, -booster.num_features() :]).reshape(len(rows), -1)
    predicted = gbdtlaunch.predict(run, table_named(case)).to_pandas().iloc[:, -1]
    np.testing.assert_allclose(np.sort(predicted), np.sort(expected[:, -1]), atol=1e-6)


@pytest.mark.parametrize("name", STORED["runs"])
def test_a_run_opens_whole_without_the_network(name, documents):
    before = documents["runs"][name]
    run = Run(before["run"])
    if name == "builtin":  # its model may be handed out as a copy with corrected thresholds
        assert len(trees(run.model)) == len(trees(before.pop("model")))
    assert_same_values(before, run.to_dict())


def test_a_study_opens_whole(documents):
    before = documents["studies"]["sweep"]
    study = Study(before["study"])
    assert_same_values(before, study.to_dict())
    assert study.to_pandas().instances.tolist() == [1, 2]


def test_a_stored_config_is_read(documents):
    for name in ("customers", "dask"):
        before = documents["runs"][name]
        plan = gbdtlaunch.plan(config=before["config"], backend="local")
        assert (plan.dataset.location, plan.request["rounds"]) == (
            before["dataset"],
            before["rounds"],
        )


def test_a_stopped_run_goes_on_from_its_checkpoint(documents):
    before = documents["runs"]["stopped"]
    with zipfile.ZipFile(f"workspace/runs/{before['run']}/checkpoint.zip") as archive:
        saved = trees(bytearray(archive.read("model.ubj")))
    run = gbdtlaunch.resume(before["run"])
    grown = trees(run.model)
    assert run.to_dict()["resumed"]
    assert (len(grown), grown[: len(saved)]) == (900, saved)
