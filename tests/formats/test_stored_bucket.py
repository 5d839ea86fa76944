"""A SageMaker run as its bucket holds it, with the index and a workspace's marker."""

import json
from pathlib import Path

import gbdtlaunch
from gbdtlaunch.runs.ending import open_store
from gbdtlaunch.runs.summary import Summary
from gbdtlaunch.store.run_index import RunIndex
from tests.support import write

SAMPLE = Path(__file__).with_name("in-bucket")


def test_a_stored_run_is_indexed_and_opens_with_no_job_or_cloudwatch_log(minio):
    for path in filter(Path.is_file, SAMPLE.glob("runs/**/*")):
        minio.s3.upload_file(path, minio.name, str(path.relative_to(SAMPLE)))
    index = RunIndex(open_store().under(minio.root).storage)
    [(id, summary)] = index.summaries(index.stamps()).items()
    assert Summary.model_validate(summary).document["owner"] == "nightly"

    marker = json.loads((SAMPLE / "bucket.json").read_text())
    marker["location"] = f"{minio.root}/runs/{id}"
    write(json.dumps(marker), f".gbdtlaunch/runs/{id}/bucket.json")
    run = gbdtlaunch.Run(id)
    assert run.metrics == summary["document"]["metrics"]
    assert gbdtlaunch.load(run).booster.num_boosted_rounds() == 2
    assert sum("train-logloss" in line.text for line in run.scheduler.stored_log.read()) == 2
