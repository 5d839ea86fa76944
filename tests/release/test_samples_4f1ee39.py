"""What release 4f1ee39 stored opens whole, resumes, replays and predicts what it did."""

import csv
import json
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from pyarrow import parquet

import gbdtlaunch
from gbdtlaunch import Dataset, Run, Search, Study
from gbdtlaunch.advisor.probe import Probe
from gbdtlaunch.data.datasets.reuse import ReuseRecord
from gbdtlaunch.runtime.util.xgboost_version import XGBOOST_VERSION
from tests.handler import handler
from tests.release.restored import assert_same_values, restore, trees
from tests.release.samples import table_named
from tests.release.samples_4f1ee39 import (
    CASES,
    ROUNDS,
    SAMPLES,
    STOPPED,
    TABLES,
    table_to_predict,
)
from tests.release.support import command
from tests.support import REPOSITORY, slow_except

STORED = json.loads((SAMPLES / "documents.json").read_text())
# Training these again gives another model than the release's, on purpose.
TRAINED_OTHERWISE_TODAY = {
    "fraud-weighted": "the intercept takes scale_pos_weight into account",
    "weighted-ranking": "the weights of groups are scaled alike on every worker",
}
# XGBoost 3.2.0 trained the samples. Later versions changed the leaves of quantiles, dart, and the
# hessians of Poisson and softmax. The stored models still predict as they did.
TRAINED_OTHERWISE_BY_NEWER_XGBOOST = {
    "quantiles",
    "dart",
    "offset",
    "ids",
    "classes",
    "child",
    "script",
}


@pytest.fixture
def documents(workspace, tmp_path, monkeypatch):
    return restore(SAMPLES, tmp_path, monkeypatch)


def model_file(name):
    return SAMPLES / STORED["runs"][name]["model"].removeprefix("/example/")


def new_table(name):
    [path] = (SAMPLES / "tables").glob(f"{table_to_predict(name)}.*")
    return path


def new_rows(name):
    path = new_table(name)
    if path.suffix == ".parquet":
        return parquet.read_table(path).to_pylist()
    lines = path.read_text("cp1252").splitlines()
    if path.suffix == ".csv":
        return list(csv.DictReader(lines))
    cells = [[cell.split(":") for cell in line.split()[1:]] for line in lines]
    return [{"features": {int(index): float(value) for index, value in row}} for row in cells]


def assert_answers_as_before(answers, name):
    expected = pd.read_csv(SAMPLES / f"predictions/{name}.csv")
    answers = pd.DataFrame(answers)
    if name == "quantiles":
        expected[:] = np.sort(expected, axis=1)  # the release let quantiles cross
    pd.testing.assert_frame_equal(answers, expected, check_dtype=False, rtol=1e-5, atol=1e-6)


def assert_trained_as_before(run, name):
    assert run.state == "completed"
    assert gbdtlaunch.load(run).classes == gbdtlaunch.load(model_file(name)).classes
    is_newer = XGBOOST_VERSION > (3, 2)
    if name in TRAINED_OTHERWISE_TODAY or (is_newer and name in TRAINED_OTHERWISE_BY_NEWER_XGBOOST):
        assert run.to_dict()["rounds"] == ROUNDS
    else:
        assert_answers_as_before(gbdtlaunch.predict(run, new_table(name)).to_dicts(), name)


@pytest.mark.parametrize("name", [name for name in CASES if name != "sparse"])
def test_a_model_splits_on_every_feature(name):
    """Otherwise a column could be encoded wrongly with no effect on the predictions."""
    booster = xgboost.Booster(model_file=model_file(name))
    assert len(booster.get_score()) == booster.num_features()


@pytest.mark.parametrize("name", TABLES)
def test_a_model_file_alone_answers_a_table_and_dicts_as_it_did(name):
    model = gbdtlaunch.load(shutil.copy(model_file(name), "model.ubj"))
    assert_answers_as_before(gbdtlaunch.predict(model, new_table(name)).to_dicts(), name)
    assert_answers_as_before(model.predict(new_rows(name)).to_dicts(), name)


@pytest.mark.parametrize("name", ["experts", "uniform-experts"])
def test_one_expert_answers_as_it_did(name):
    answers = gbdtlaunch.predict(model_file(name), new_table(name), expert=1).to_dicts()
    assert_answers_as_before(answers, f"{name}-1")


@pytest.mark.slow
def test_each_model_exported_today_answers_as_it_did():
    with handler() as answer:
        for name in TABLES:
            archive = gbdtlaunch.export(model_file(name), f"{name}.tar.gz").archive
            assert_answers_as_before(answer(archive, new_rows(name)), name)


def test_the_model_of_a_stored_archive_answers_as_it_did():
    with tarfile.open(SAMPLES / "model.tar.gz") as archive:
        archive.extract("xgboost-model", filter="data")
    answers = gbdtlaunch.predict("xgboost-model", new_table("ids")).to_dicts()
    assert_answers_as_before(answers, "ids")


def test_every_dataset_opens_whole(documents):
    for before in documents["datasets"].values():
        dataset = Dataset(before["dataset"])
        assert_same_values(before, dataset.to_dict())
        assert dataset.notices == before["notices"]
    datasets = [Dataset(path.parent) for path in Path().rglob("manifest.json")]
    for dataset in datasets:  # with the folds, the libsvm copy and what a table job wrote
        dataset.verify()
    formats = {dataset.manifest.options.format for dataset in datasets}
    assert formats == {"csv", "binary", "sparse", "libsvm"}


def test_every_run_opens_whole_without_the_network(documents):
    for before in documents["runs"].values():
        assert_same_values(before, Run(before["run"]).to_dict())


def test_searches_studies_and_table_jobs_open_whole(documents):
    for before in documents["searches"].values():
        assert_same_values(before, Search(before["study"]).to_dict())
    before = documents["studies"]["sweep"]
    assert_same_values(before, Study(before["study"]).to_dict())
    assert documents["table_jobs"].keys() == {"shard", "predict"}
    for before in documents["table_jobs"].values():
        assert_same_values(before, json.loads(command("status", before["run"], "--json").stdout))


def test_reuse_records_and_probes_are_read(documents):
    reused = {ReuseRecord.load(path).dataset for path in Path("workspace/reuse").glob("*.json")}
    assert documents["datasets"]["fraud"]["id"] in reused
    [probe] = Path("workspace/probes").glob("*.json")
    assert Probe.load(probe).large.rows == documents["datasets"]["sparse"]["rows"]


@pytest.mark.parametrize("name", slow_except(STOPPED, "offset"))
def test_a_stopped_run_goes_on_from_its_checkpoint(name, documents):
    stopped = documents["runs"][f"{name}, stopped"]["run"]
    with zipfile.ZipFile(f"workspace/runs/{stopped}/checkpoint.zip") as archive:
        history = json.loads(archive.read("state.json"))["history"]
    run = gbdtlaunch.resume(stopped)
    assert "going on from the checkpoint" in run.logs()
    for metric, scores in history.items():
        assert run.to_dict()["history"][metric][: len(scores)] == scores
    assert_trained_as_before(run, name)


@pytest.mark.slow
def test_a_run_resumed_with_scale_pos_weight_keeps_the_intercept_of_its_trees(documents):
    run = gbdtlaunch.resume(documents["runs"]["fraud-weighted, stopped"]["run"])
    answers = gbdtlaunch.predict(run, new_table("fraud")).to_dicts()
    assert_answers_as_before(answers, "fraud-weighted")


@pytest.mark.slow
def test_a_stopped_search_keeps_its_trials_and_ends_as_the_whole_one_did(documents):
    before = documents["searches"]["stopped"]
    search = gbdtlaunch.resume(before["study"])
    assert_same_values(before["trials"], search.to_dict()["trials"][: len(before["trials"])])
    assert (search.state, len(search.trials)) == ("completed", 3)
    assert gbdtlaunch.load(search.best).classes == ["fraud", "legit"]


@pytest.mark.slow
def test_a_stopped_job_in_script_mode_goes_on_from_its_checkpoint_on_s3(documents, aws):
    aws.beyond_the_stack = True  # the samples name a stack, a bucket and a role of their own
    template = (REPOSITORY / "infra/gbdtlaunch.yaml").read_text()
    aws.clients["cloudformation"].create_stack(
        StackName="example", TemplateBody=template, Capabilities=["CAPABILITY_IAM"]
    )
    [bucket] = Path("bucket").iterdir()
    aws.s3.create_bucket(Bucket=bucket.name)
    for path in filter(Path.is_file, bucket.rglob("*")):
        aws.s3.upload_file(str(path), bucket.name, path.relative_to(bucket).as_posix())
    run = gbdtlaunch.resume(documents["runs"]["script, stopped"]["run"], yes=True)
    assert "going on from the checkpoint" in run.logs()
    assert_trained_as_before(run, "script")


@pytest.mark.parametrize("name", slow_except([*CASES, "child", "search"], "fraud"))
def test_a_replay_trains_the_same_model(name, documents):
    assert_trained_as_before(gbdtlaunch.replay(documents["runs"][name]["run"]), name)


@pytest.mark.parametrize("name", slow_except(["fraud", "western", "zoned", "sparse"], "fraud"))
def test_a_saved_config_makes_its_dataset_again(name, documents):
    shutil.rmtree("workspace/datasets")
    assert_trained_as_before(gbdtlaunch.train(config=documents["runs"][name]["config"]), name)


@pytest.mark.slow
def test_a_replayed_search_keeps_the_common_class_positive(documents):
    shutil.rmtree("workspace/datasets")
    search = gbdtlaunch.replay(documents["searches"]["completed"]["study"])
    assert gbdtlaunch.load(search.best).classes == ["fraud", "legit"]


@pytest.mark.parametrize("name", ["fraud", "western", "zoned", "spellings", "sparse", "offset"])
def test_a_table_prepared_like_a_model_gets_the_rows_of_its_dataset(name, documents):
    def content(dataset):
        return [Path(shard["uri"]).read_bytes() for shard in dataset["train"]]

    table, options, _ = CASES[name]
    kept = {key: options.get(key) for key in ("shards", "validation", "shard_format")}
    dataset = gbdtlaunch.shard(table_named(table), like=model_file(name), **kept).to_dict()
    before = documents["datasets"][name]
    assert (dataset["classes"], content(dataset)) == (before["classes"], content(before))


@pytest.mark.parametrize("name", slow_except(["fraud", "ids", "sparse", "experts"], "fraud"))
def test_rounds_are_added_to_a_stored_model(name, documents):
    parent = documents["runs"][name]
    child = gbdtlaunch.train(new_table(name), from_=parent["run"], rounds=1, shards=1, threads=1)
    old, new = gbdtlaunch.load(parent["model"]), gbdtlaunch.load(child)
    assert (new.classes, new.booster.num_boosted_rounds()) == (old.classes, ROUNDS + 1)
    assert trees(child.model)[: len(trees(parent["model"]))] == trees(parent["model"])
