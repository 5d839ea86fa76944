"""The configs of experiments/fashion, on a small table of ten classes."""

import numpy as np
import pytest

from gbdtlaunch import sweep
from tests.backends.sagemaker.fixtures import STACK
from tests.support import REPOSITORY, cli_json, write_table

FOLDER = REPOSITORY / "experiments/fashion"


@pytest.fixture(autouse=True)
def _tables():
    labels = np.arange(1600) % 10
    for name in ("data.csv", "test.csv"):
        write_table(labels, np.column_stack([labels] * 5), name)


@pytest.mark.slow
def test_the_exact_study_is_planned_as_published(aws):
    given = ["data.csv", "--validation", "test.csv", "--stack", STACK, "--dry-run"]
    points = cli_json("sweep", "--config", FOLDER / "sagemaker.yaml", *given)["points"]
    requests = [point["request"] for point in points]
    assert [r["ResourceConfig"]["InstanceCount"] for r in requests] == [1, 2, 4, 8] * 4
    last = requests[-1]
    assert last["AlgorithmSpecification"]["TrainingImage"].endswith(":1.5-1")
    assert last["ResourceConfig"]["InstanceType"] == "ml.m5.xlarge"
    source = last["InputDataConfig"][0]["DataSource"]["S3DataSource"]
    assert source["S3DataDistributionType"] == "ShardedByS3Key"
    assert source["S3Uri"].endswith("/factor-8/train/")
    expected = {"tree_method": "approx", "num_round": "100", "eta": "0.11764087266272522"}
    assert last["HyperParameters"].items() >= expected.items()


@pytest.mark.slow
def test_scaled_down_it_runs_on_the_fake_and_loss_falls_with_the_factor(aws):
    smaller = {"instances": [1, 2], "factors": [1, 2], "rounds": 3, "validation": "test.csv"}
    study = sweep("data.csv", config=FOLDER / "sagemaker.yaml", stack=STACK, yes=True, **smaller)
    frame = study.to_pandas()
    assert study.state == "completed"
    assert frame.loss[frame.factor == 2].max() < frame.loss[frame.factor == 1].min()
    assert all(run.to_dict()["artifact"] for run in study.runs)
