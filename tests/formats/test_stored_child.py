"""A run that added rounds to a model, as first stored. Never edit a sample; add another."""

import shutil
from pathlib import Path

import polars as pl
import pytest

from gbdtlaunch import Run, plan, predict
from gbdtlaunch.runtime.job import Job


def test_it_opens_whole_and_can_be_a_parent_in_turn(workspace):
    shutil.copytree(Path(__file__).with_name("continued"), workspace)
    run = Run("run-20261226-112315-c40188")
    status = run.to_dict()
    assert (status["state"], status["rounds"], status["rows_verified"]) == ("completed", 2, True)
    assert (status["parent"]["run"], status["parent"]["rounds"]) == (
        "run-20261226-112310-bc88c4",
        2,
    )
    job = Job.from_json((run.folder / "job.json").read_bytes())
    assert (job.parent_categories, job.category_names) == ([2], [["grey", "red", "blue"]])

    table = pl.DataFrame({"colour": ["red", "grey", "blue"], "label": [1, 2, 3]})
    predicted = predict(run, table).to_polars()["prediction"].to_list()
    assert predicted == pytest.approx([11.848, 31.517, 24.492], abs=1e-3)
    planned = plan(table, from_=shutil.copy(run.model, "model.ubj"), shards=1)
    assert (planned.params["eta"], planned.to_dict()["parent"]["rounds"]) == (0.5, 4)
