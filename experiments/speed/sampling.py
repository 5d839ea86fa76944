"""Our sampling beside XGBoost's own: `python -m experiments.speed.sampling [cost|loss]`.

Both sides train on the same matrices with the same parameters, on one thread. `cost` gives the CPU
time of a round with its metrics, on generated tables. `loss` gives the mean validation loss over
seeds, on the real tables that scikit-learn ships and on generated queries.
"""

import json
import sys
import tempfile
import time
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets

import gbdtlaunch
from gbdtlaunch.runtime.job import Job
from gbdtlaunch.runtime.training.boosting import PlainBoosting
from gbdtlaunch.runtime.training.evaluation import Evaluator
from gbdtlaunch.runtime.training.loading.matrices import LoadedData, load
from gbdtlaunch.runtime.training.trainers import Trainer, new_booster

ROWS = {"subsample": 0.7}
BOTH = ROWS | {"colsample_bynode": 0.5}
FOREST = BOTH | {"num_parallel_tree": 3}
TIMED_ROUNDS, SEEDS, SCORED_ROUNDS = 12, 10, 40


class Plain:
    """XGBoost's own rounds, scored as ours are."""

    def __init__(self, job: Job, loaded: LoadedData) -> None:
        self._boosting = PlainBoosting(new_booster(job, loaded, None), loaded.matrices)
        self._evaluators = [Evaluator(job.params, each) for each in loaded.matrices.values()]
        self._rounds = 0

    def step(self) -> dict[str, float]:
        self._boosting.update(self._rounds)
        self._rounds += 1
        return [each.scores(self._boosting.scorer) for each in self._evaluators][-1]


def generated(rows: int, columns: int, task: str) -> tuple[pd.DataFrame, dict[str, Any]]:
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, columns)).astype(np.float32)
    signal = x[:, :6].sum(axis=1) / 2 + x[:, 0] * x[:, 1] + random.normal(size=rows)
    table = pd.DataFrame(x).add_prefix("x")
    if task == "ranking":
        grades = np.digitize(signal, [0, 1, 2])
        return table.assign(label=grades, query=np.arange(rows) // 20), {"group": "query"}
    return table.assign(label=(signal > 0).astype(int)), {}


def bundled(name: str) -> tuple[pd.DataFrame, dict[str, Any]]:
    x, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    task = {"task": "regression"} if name == "diabetes" else {}
    return pd.DataFrame(x).add_prefix("x").assign(label=labels), task


def prepared(
    table: tuple[pd.DataFrame, dict[str, Any]], folder: str, **params: Any
) -> tuple[Job, LoadedData]:
    rows, options = table
    dataset = gbdtlaunch.shard(rows, label="label", validation=0.25, to=folder, **options)
    request = gbdtlaunch.plan(dataset, threads=1, params=params, preset="xgboost").request
    job = replace(Job.from_dict(request), storage=folder)
    return job, load(job, 0)


def cost(folder: str) -> None:
    for shape in [(400_000, 28, "binary"), (10_000, 500, "binary"), (100_000, 28, "ranking")]:
        job, loaded = prepared(generated(*shape), folder)
        for params in (ROWS, BOTH, FOREST):
            sampled = replace(job, params=job.params | params)
            sides, seconds = [Trainer(sampled, loaded), Plain(sampled, loaded)], []
            for side in sides * TIMED_ROUNDS:  # in turns, so that both meet the same load
                began = time.process_time()
                side.step()
                seconds.append(time.process_time() - began)
            ours, plain = np.median(np.reshape(seconds, (-1, 2)), axis=0) * 1000
            print(shape, json.dumps(params), f"{ours:.0f} ms, {plain:.0f} ms: {ours / plain:.2f}")


def loss(folder: str) -> None:
    for name, table, params in [
        ("breast cancer", bundled("breast_cancer"), {}),
        ("digits", bundled("digits"), {}),
        ("diabetes", bundled("diabetes"), {}),
        ("diabetes, absolute", bundled("diabetes"), {"objective": "reg:absoluteerror"}),
        ("diabetes, forest", bundled("diabetes"), FOREST),
        ("queries", generated(4000, 10, "ranking"), {}),
    ]:
        job, loaded = prepared(table, folder, **BOTH | {"eta": 0.15, "max_depth": 4} | params)
        found = []
        for kind in (Trainer, Plain):
            scores = []
            for seed in range(SEEDS):
                side = kind(replace(job, params=job.params | {"seed": seed}), loaded)
                scores.append([list(side.step().values())[-1] for _ in range(SCORED_ROUNDS)][-1])
            found.append(f"{np.mean(scores):.4f} +- {np.std(scores, ddof=1) / SEEDS**0.5:.4f}")
        print(name, job.params["eval_metric"][-1], "ours {}, XGBoost's {}".format(*found))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or ["cost", "loss"]:
            {"cost": cost, "loss": loss}[part](scratch)
