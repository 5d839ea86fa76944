"""Estimated and measured memory of very deep trees: `python -m experiments.advisor.deep_trees`.

Every case gets an empty workspace, so no run calibrates its estimate. None needs 4 GiB.
"""

import logging
import os
import tempfile
from pathlib import Path

import gbdtlaunch
from experiments.advisor.cases import Case

MIB = 2**20
# Each with its instances, rounds and further hyperparameters. A depth of 0 is no limit.
CASES = [
    (Case(40_000, 20, "regression", 0, 0, 256, 301), 1, 2, {}),
    (Case(100_000, 12, "binary", 0, 20, 256, 302), 1, 3, {}),
    (Case(30_000, 16, "multiclass", 0.1, 16, 256, 303), 1, 2, {}),
    (Case(60_000, 30, "regression", 0, 14, 128, 304), 1, 3, {}),
    (Case(30_000, 10, "regression", 0, 18, 128, 305), 2, 2, {}),
    (Case(80_000, 16, "regression", 0, 0, 256, 306), 1, 2, {"min_child_weight": 20}),
    (Case(300_000, 6, "regression", 0, 0, 64, 307), 1, 2, {"subsample": 0.7}),
    (Case(20_000, 6, "regression", 0, 0, 16, 308), 1, 60, {}),
    (Case(40_000, 20, "regression", 0, 0, 256, 309), 1, 2, {"gamma": 5}),
]


def check(case: Case, instances: int, rounds: int, params: dict, folder: Path) -> None:
    os.environ["GBDTLAUNCH_HOME"] = str(folder)
    case.write(table := folder / "table.csv")
    dataset = gbdtlaunch.shard(table, shards=2, task=case.task)
    shape = {"max_depth": case.depth, "max_bin": case.bins}
    job = {"rounds": rounds, "params": shape | params, "threads": 1}
    planned = gbdtlaunch.plan(dataset, instances=instances, **job).peak_memory_bytes
    [advised] = gbdtlaunch.advise(dataset, instances=[instances], **job).options
    workers = gbdtlaunch.train(dataset, instances=instances, **job).to_dict()["workers"]
    measured = max(worker["peak_memory_bytes"] for worker in workers)
    print(
        f"{case.name} {params}, on {instances}: {measured / MIB:.0f} MiB; "
        f"plan {planned / measured - 1:+.0%}, "
        f"advice {advised['peak_memory_bytes'] / measured - 1:+.0%}",
        flush=True,
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for each in CASES:
        with tempfile.TemporaryDirectory() as folder:
            check(*each, Path(folder))
