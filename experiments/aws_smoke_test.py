"""An opt-in test for someone who has an AWS account. It spends real money: at most $0.50.

    GBDTLAUNCH_SMOKE_STACK=gbdtlaunch pytest experiments/aws_smoke_test.py -s

It uses your own credentials and region, and needs a quota of two ml.m5.xlarge.
"""

import os

import numpy as np
import pytest
import xgboost

import gbdtlaunch

STACK = os.environ.get("GBDTLAUNCH_SMOKE_STACK")


@pytest.mark.skipif(not STACK, reason="set GBDTLAUNCH_SMOKE_STACK to spend money on AWS")
def test_two_instances_learn_what_neither_shard_can_teach(tmp_path, monkeypatch):
    monkeypatch.setenv("GBDTLAUNCH_HOME", str(tmp_path))
    classes = np.repeat([0, 1], 5000)
    np.savetxt(table := tmp_path / "data.csv", np.c_[classes, classes + 5], "%d", ",")
    dataset = gbdtlaunch.shard(table, shards=2, order="keep", validation=0.1, stack=STACK)
    run = gbdtlaunch.train(
        dataset, instances=2, rounds=20, backend="sagemaker", stack=STACK, max_cost=0.5
    )
    print(run)
    model = xgboost.Booster(model_file=run.model)
    assert model.inplace_predict(np.array([[5], [6]])).round().tolist() == [0, 1]
    status = run.to_dict()
    assert [use["rows"] for use in status["workers"]] == [4500, 4500]
    assert status["metrics"]["validation-logloss"] < 0.01
    assert 0 < status["cost_usd"] <= 0.5
