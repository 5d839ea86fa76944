"""One worker against two, by row and by class.

    sudo python -m experiments.scaling.by_class [--quick]

The workers have one thread each, on Dask hosts in network namespaces whose links carry 1.25 Gbit/s
each way. With `--loopback` there is no limit, and root is not needed. Each line also gives what
`advise` predicted beforehand. Tables are prepared once, under experiments/scratch.
"""

import argparse
import logging
import os
import tempfile
from contextlib import ExitStack
from statistics import median

import numpy as np
import polars as pl
import xgboost

import gbdtlaunch
from experiments.harness.timing import SCRATCH
from experiments.tables.fashion_mnist import PIXELS, read_idx
from tests.hosts import HUB_IP, dask_cluster, enter_hub, hosts

GBIT = 1.25
WAYS = {"one worker": (1, "sharded"), "by row": (2, "sharded"), "by class": (2, "classes")}


def fashion() -> tuple[np.ndarray, np.ndarray]:
    images = read_idx("train-images-idx3-ubyte.gz", 16).reshape(-1, PIXELS)
    return images, read_idx("train-labels-idx1-ubyte.gz", 8)


def generated(rows: int = 60_000, features: int = 300, classes: int = 13):
    """An odd number of classes, so that one worker has more of them."""
    random = np.random.default_rng(0)
    x = random.standard_normal((rows, features), np.float32).round(3)
    scores = np.sin(x[:, :40]) @ random.normal(size=(40, classes))
    return x, (scores + random.normal(size=scores.shape)).argmax(axis=1)


TABLES = {"fashion": fashion, "generated": generated, "quick": lambda: generated(6000, 60, 5)}


def prepared(name: str) -> tuple[str, np.ndarray]:
    """The Dataset's location, and some rows on which to compare models."""
    (x, labels), folder = TABLES[name](), SCRATCH / f"by-class-{name}"
    if not any(folder.glob("datasets/*/manifest.json")):
        table = pl.DataFrame(x).insert_column(0, pl.Series("label", labels))
        gbdtlaunch.shard(table, task="multiclass", shards=2, to=folder)
    [manifest] = folder.glob("datasets/*/manifest.json")
    return str(manifest.parent), x[:10_000].astype(np.float32)


def measured(dataset: str, rows: np.ndarray, job: dict) -> dict:
    run = gbdtlaunch.train(dataset, **job)
    status, model = run.to_dict(), xgboost.Booster(model_file=run.model)
    return {
        "seconds": status["seconds"]["total"],
        "train_seconds": status["seconds"]["train"],
        "sent_bytes": max(worker["sent_bytes"] for worker in status["workers"]),
        "peak_memory_bytes": max(worker["peak_memory_bytes"] for worker in status["workers"]),
        "margins": model.inplace_predict(rows, predict_type="margin"),
    }


def compare(name: str, job: dict, repeats: int) -> None:
    dataset, rows = prepared(name)
    options = gbdtlaunch.advise(dataset, instances=[1, 2], **job).options
    advised = {(option["instances"], option["distribution"]): option for option in options}
    runs: dict[str, list[dict]] = {way: [] for way in WAYS}
    for _ in range(repeats):  # in turns, so that a slow minute hits all alike
        for way, (instances, distribution) in WAYS.items():
            division = {"instances": instances, "distribution": distribution}
            runs[way].append(measured(dataset, rows, job | division))

    def figure(way: str, key: str) -> float:
        return median(run[key] for run in runs[way])

    def cell(way: str, key: str, unit: float) -> str:
        return f"{figure(way, key) / unit:,.1f} (~{advised[WAYS[way]][key] / unit:,.1f})"

    print(f"\n{name}, {job['rounds']} rounds; predictions are in brackets")
    print("| | Speed-up | Train, s | Total, s | Sent, MB | Memory, MB | Margins differ by |")
    for way in WAYS:
        speedup = figure("one worker", "train_seconds") / figure(way, "train_seconds")
        gap = np.abs(runs[way][0]["margins"] - runs["one worker"][0]["margins"]).max()
        times = (cell(way, key, 1) for key in ("train_seconds", "seconds"))
        sizes = (cell(way, key, 1e6) for key in ("sent_bytes", "peak_memory_bytes"))
        print(f"| {way}", f"{speedup:.2f}", *times, *sizes, f"{gap:.1g} |", sep=" | ", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["fashion", "generated"])
    parser.add_argument("--quick", action="store_true", help="only a small table, as a check")
    parser.add_argument("--loopback", action="store_true")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=1)
    asked = parser.parse_args()
    if not asked.loopback:
        enter_hub()
    logging.disable(logging.WARNING)
    SCRATCH.mkdir(parents=True, exist_ok=True)
    job = {"rounds": asked.rounds, "threads": 1}
    with ExitStack() as running:
        if not asked.loopback:
            links = running.enter_context(hosts(2))
            for host in links:
                host.limit(GBIT)
            scheduler = running.enter_context(dask_cluster(links, HUB_IP))
            job |= {"backend": "dask", "scheduler": scheduler, "bandwidth": GBIT}
        for name in ["quick"] if asked.quick else asked.tables:
            # An empty workspace, so that no earlier run calibrates the prediction.
            with tempfile.TemporaryDirectory(dir=SCRATCH) as workspace:
                os.environ["GBDTLAUNCH_HOME"] = workspace
                compare(name, job, asked.repeats)
