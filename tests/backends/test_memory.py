"""Jobs that do not fit, and training from disk."""

import json
import os
import resource

import numpy as np
import pytest

from gbdtlaunch import plan, train
from gbdtlaunch.runtime.run_directory import RunDirectory
from tests.support import cli, dataset_for, learnable, predict, refusal, write_table

X = learnable(seed=5)[1]


def under_cap(mib, *arguments, status):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (mib * 2**20, mib * 2**20))

    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = cli(*arguments, "--json", status=status, preexec_fn=cap, env=environment)
    return json.loads(done.stdout)


@pytest.mark.slow
def test_what_cannot_fit_is_refused_then_fails_as_such_and_then_trains_from_disk():
    random = np.random.default_rng(0)
    x = random.integers(9, size=(40_000, 100)).astype(float)
    x[:, 7] = np.where(x[:, 7] == 0, np.nan, x[:, 7])
    cli("shard", write_table(x[:, 0] > 4, x), "--shards", 8)
    job = ["train", "--factor", 24, "--rounds", 1, "--threads", 1, "-p", "max_depth=2"]

    refused = under_cap(450, *job, status=2)["error"]
    assert "needs an estimated" in refused["cause"]
    assert "2 instances would fit" in refused["remedy"]
    failed = under_cap(450, *job, "--ignore-memory", "--retries", 3, status=1)
    assert "ran out of memory" in failed["reason"]
    assert "2 instances would fit" in failed["reason"]
    assert not failed["resumed"]
    done = under_cap(450, *job, "--external-memory", status=0)
    assert (done["state"], done["workers"][0]["rows"]) == ("completed", 960_000)


def test_external_memory_trains_the_same_model_and_leaves_no_cache(workspace):
    dataset = dataset_for("multiclass", validation=0.2)
    in_memory = train(dataset, rounds=4)
    from_disk = train(dataset, rounds=4, instances=2, external_memory=True)
    assert predict(from_disk, X) == pytest.approx(predict(in_memory, X), abs=1e-5)
    assert not RunDirectory(workspace / "runs" / from_disk.id).scratch.exists()
    assert "hist" in refusal(plan, external_memory=True, params={"tree_method": "approx"}).cause
