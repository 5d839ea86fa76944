"""Dask across four hosts, with the shards on MinIO.

    sudo python -m experiments.scaling.dask_hosts

The hosts are network namespaces. It needs `minio` and `s5cmd` on the PATH, from conda-forge.
"""

import os
import sys
import tempfile

import numpy as np
import xgboost

import gbdtlaunch
from experiments.harness.minio_server import BUCKET, minio
from experiments.harness.timing import SCRATCH, tall
from tests.hosts import HUB_IP, dask_cluster, enter_hub, hosts

if __name__ == "__main__":
    enter_hub()
    SCRATCH.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=SCRATCH) as home,
        minio(HUB_IP),
        hosts(4) as links,
        dask_cluster(links, HUB_IP) as scheduler,
    ):
        os.environ["GBDTLAUNCH_HOME"] = home
        dataset = gbdtlaunch.shard(tall(1_000_000), shards=8, validation=0.1, to=BUCKET)
        study = gbdtlaunch.sweep(
            dataset, instances=[1, 2, 4], rounds=20, backend="dask", scheduler=scheduler
        )
        print(dataset, study, sep="\n\n")
        x = np.random.default_rng(1).normal(size=(10_000, 28))
        predicted = [xgboost.Booster(model_file=run.model).inplace_predict(x) for run in study.runs]
    print(
        f"The models' predictions differ by at most {(gap := np.ptp(predicted, axis=0).max()):g}."
    )
    sys.exit(int(gap > 1e-5))
