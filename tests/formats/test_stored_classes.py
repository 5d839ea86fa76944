"""A stored run that divided the classes: version 2 of its record and of its job file."""

import json
import shutil
from pathlib import Path

import polars as pl

from gbdtlaunch import Run, predict
from gbdtlaunch.runtime.job import Job


def test_it_opens_whole(workspace):
    shutil.copytree(Path(__file__).with_name("classes"), workspace)
    [folder] = workspace.glob("runs/*")
    status = Run(folder).to_dict()
    assert (status["state"], status["rounds"]) == ("completed", 2)
    assert [worker["rows"] for worker in status["workers"]] == [60, 60]
    predicted = predict(Run(folder), pl.DataFrame({"size": [5, 30, 55]})).to_polars()
    assert predicted["prediction"].to_list() == [0, 1, 2]
    stored = (folder / "job.json").read_bytes()
    assert json.loads(stored)["version"] == 2
    assert Job.from_json(stored).trainer == "classes"
    assert Run(folder).record.workload.distribution == "classes"
