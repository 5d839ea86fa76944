"""A search with folds, as first stored. Never edit a sample; add another."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from gbdtlaunch import Search, predict
from gbdtlaunch.runtime.job import Job
from gbdtlaunch.runtime.run_directory import RunDirectory
from gbdtlaunch.runtime.supervise.reporter import Reporter
from gbdtlaunch.runtime.training.search.coordinator import Coordinator
from tests.support import refusal

SAMPLE = Path(__file__).with_name("search")
STUDY, RUN = "study-20261226-113017-909beb", "run-20261226-113017-909beb"


def test_a_stored_search_opens_and_its_best_run_predicts(workspace):
    shutil.copytree(SAMPLE, workspace)
    search = Search(STUDY)
    assert (search.state, search.best.id) == ("completed", RUN)
    assert search.best_params == {"eta": 0.3, "max_depth": 6}
    assert search.to_pandas()["spread"].round(2).tolist() == [1.18, 1.84, 1.21, 1.35]
    table = pl.DataFrame({"colour": ["red", "grey"], "size": [1, 5]})
    predicted = predict(search.best, table).to_polars()["prediction"]
    assert predicted.to_list() == pytest.approx([6.827, 21.799], abs=1e-3)

    record = search.folder / "search.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"version": 2}))
    assert "newer gbdtlaunch" in refusal(Search, STUDY).cause


def test_a_search_goes_on_from_its_stored_checkpoint(workspace):
    shutil.copytree(SAMPLE, workspace)  # the checkpoint is from when three trials had ended
    job = Job.from_json((SAMPLE / "runs" / RUN / "job.json").read_bytes())
    reporter = Reporter(directory := RunDirectory(workspace), 0)
    coordinator = Coordinator(job, directory, reporter)
    reporter.close()
    assert [trial["number"] for trial in coordinator.call("finalists")] == [0]
    assert coordinator.call("next_trial")["number"] == 3
    assert coordinator.call("next_trial") is None
