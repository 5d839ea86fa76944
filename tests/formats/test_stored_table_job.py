from pathlib import Path

import pytest

from gbdtlaunch.api.opening import open_by_id
from gbdtlaunch.runs.ending import open_store


def test_an_ended_table_job_opens_without_aws():
    [folder] = Path(__file__).with_name("table-job").iterdir()
    job = open_by_id(folder, open_store()).to_dict()
    assert (job["command"], job["state"], job["rows"]) == ("predict", "completed", 1500)
    assert job["out"].endswith("/scores/a.parquet/")
    assert job["cost_usd"] == pytest.approx(2 * 0.25 * job["billable_seconds"] / 3600)
