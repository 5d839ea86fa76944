"""A sparse Dataset, its libsvm copy and a run, as first stored. Never edit a sample."""

import json
import shutil
from pathlib import Path

import pytest

import gbdtlaunch
from gbdtlaunch.runtime.job import Job
from tests.sparse import stored

SAMPLE = Path(__file__).with_name("sparse")


def test_both_kinds_of_shard_hold_the_same_rows():
    datasets = {d.manifest.options.format: d for d in map(gbdtlaunch.Dataset, SAMPLE.glob("d*/*"))}
    for dataset in datasets.values():
        dataset.verify()
    assert datasets["libsvm"].manifest.sparsity.padded
    assert stored(datasets["libsvm"]) == stored(datasets["sparse"])
    assert stored(datasets["sparse"])[:2] == [(1, 2, {0: 0, 9: 1.5}), (0, 1, {3: 1})]


def test_the_run_opens_and_tells_a_stored_zero_from_an_absent_cell(workspace):
    shutil.copytree(SAMPLE, workspace)
    [folder] = workspace.glob("runs/*")
    run = gbdtlaunch.Run(folder)
    assert (run.to_dict()["state"], run.record.version) == ("completed", 2)
    assert json.loads(job := (folder / "job.json").read_bytes())["version"] == 2
    assert Job.from_json(job).sparse
    scored = gbdtlaunch.load(run).predict([{"features": {0: 0}}, {"features": {3: 1}}])
    assert scored.to_polars()["probability_1"].to_list() == pytest.approx([0.799088, 0.408046])
