"""A job's kind comes from its record, whatever its id looks like."""

import json
import shutil

import pytest

import gbdtlaunch
from gbdtlaunch.api.opening import open_by_id
from gbdtlaunch.runs.ending import open_store
from tests.support import REPOSITORY, refusal

RELEASED = REPOSITORY / "tests/formats"


@pytest.mark.parametrize("name", ["run-1", "study-1", "nightly"])
def test_a_scoring_job_opens_under_any_name(workspace, name):
    [folder] = (RELEASED / "table-job").iterdir()
    shutil.copytree(folder, workspace / "runs" / name)
    assert open_by_id(name, open_store()).to_dict()["command"] == "predict"
    assert "trains nothing" in refusal(gbdtlaunch.Run, name).cause


@pytest.mark.parametrize("name", ["shard-1", "predict-1", "study-1"])
def test_a_training_opens_under_any_name(workspace, name):
    records = sorted(RELEASED.glob("v1/runs/*/run.json"))
    local = next(p for p in records if json.loads(p.read_text())["cluster"]["backend"] == "local")
    shutil.copytree(local.parent, workspace / "runs" / name)
    run = open_by_id(name, open_store())
    assert (type(run), run.record.kind) == (gbdtlaunch.Run, "train")
