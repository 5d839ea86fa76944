import io
import tarfile

import polars as pl
import pytest

from gbdtlaunch import RunFailed, plan, shard, train
from tests.backends.sagemaker.fake.job import Faults
from tests.backends.sagemaker.fixtures import STACK
from tests.support import dataset_for, learnable, predict, refusal

BUILTIN = {"backend": "sagemaker", "stack": STACK, "mode": "builtin"}
SCRIPT = {**BUILTIN, "mode": "script"}


def test_the_archive_needs_no_network_and_copies_are_not_stored(aws):
    options = {"factor": 3, "network_isolation": True, "rounds": 2, "yes": True}
    run = train(dataset_for(), instances=2, **options, **SCRIPT)
    assert [use["rows"] for use in run.to_dict()["workers"]] == [3000, 3000]
    assert not [key for key in aws.keys("datasets/") if "factor-" in key]
    [key] = aws.keys(f"runs/{run.id}/code/")
    content = aws.s3.get_object(Bucket=aws.bucket, Key=key)["Body"].read()
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        assert {name.split("/")[0] for name in archive.getnames()} == {
            "entry.py",
            "job.json",
            "gbdtlaunch_worker",
        }
    assert "gbdtlaunch-account" not in run.logs()


@pytest.mark.slow
@pytest.mark.parametrize("late", [0, 1])
def test_a_host_may_be_later_than_the_heartbeat_timeout(aws, late):
    aws.fake.faults = Faults(late_host=late)
    options = {"heartbeat_timeout": 6, "rounds": 2, "yes": True}
    assert not train(dataset_for(), instances=2, **options, **SCRIPT).to_dict()["resumed"]


@pytest.mark.slow
@pytest.mark.usefixtures("eager_checkpoints")
def test_spot_training_goes_on_after_an_interruption(aws):
    dataset, x = dataset_for(), learnable(seed=3)[1]
    job = {"rounds": 40, "params": {"max_bin": 16, "num_parallel_tree": 15}, "yes": True, **SCRIPT}
    calm = train(dataset, **job)
    aws.fake.faults = Faults(interrupted=True)
    run = train(dataset, instances=2, spot=True, **job)
    assert "going on from the checkpoint" in run.logs()
    assert run.to_dict()["resumed"]
    assert predict(run, x) == pytest.approx(predict(calm, x), abs=1e-5)


def test_a_shard_that_no_host_got_fails_the_job_with_the_reason(aws):
    aws.fake.faults = Faults(lost_object=True)
    with pytest.raises(RunFailed, match="hosts got 4, 3 train shards"):
        train(dataset_for(), instances=2, rounds=2, yes=True, **SCRIPT)


def test_the_built_in_mode_names_script_mode_for_what_it_cannot_do(aws):
    ranking = shard(
        pl.DataFrame({"y": [0, 1, 1, 0], "q": [1, 1, 2, 2], "x": [3, 1, 4, 1]}), group="q"
    )
    gpu = {"instance_type": "ml.g5.xlarge", "params": {"device": "cuda"}}
    for data, options in [
        (ranking, {}),
        (dataset_for(), {"retries": 1}),
        (dataset_for(), {"external_memory": True}),
        (dataset_for(), gpu),
    ]:
        assert "--mode script" in refusal(plan, data, **options, **BUILTIN).remedy
        assert plan(data, **options, **SCRIPT).request["HyperParameters"]["sagemaker_program"]
    assert "XGBoost 3" in refusal(plan, ranking, image_version="1.7-1", **SCRIPT).cause
