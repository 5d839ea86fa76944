"""Runs with experts, as first stored. Never edit a sample; add another."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from gbdtlaunch import Run, predict
from gbdtlaunch.runtime.job import Job

RUNS = Path(__file__).with_name("experts") / "runs"
TABLE = pl.DataFrame({"colour": ["red", "grey"], "size": [1, 5]})


@pytest.mark.parametrize(
    ("run_id", "gate", "rows", "whole", "first"),
    [
        ("run-20261226-081001-fd0b3b", "learned", [29, 31], [10.453, 25.062], [10.453, 16.818]),
        ("run-20261226-081011-1e7edd", "uniform", [31, 29], [10.802, 24.709], [10.657, 24.685]),
    ],
)
def test_a_stored_run_opens_and_its_model_comes_apart(workspace, run_id, gate, rows, whole, first):
    folder = shutil.copytree(RUNS / run_id, workspace / "runs" / run_id)
    stored = json.loads((folder / "job.json").read_text())
    assert (stored["version"], Job.from_dict(stored).gate) == (2, gate)
    assert Job.from_dict(stored).trainer == "experts"
    status = Run(run_id).to_dict()
    assert (status["state"], status["rows_verified"]) == ("completed", True)
    assert [expert["rows"] for expert in status["experts"]] == rows
    for expert, expected in ((None, whole), (0, first)):
        predicted = predict(run_id, TABLE, expert=expert).to_polars()["prediction"]
        assert predicted.to_list() == pytest.approx(expected, abs=1e-3)
