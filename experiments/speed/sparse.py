"""A libsvm file to a model, beside plain XGBoost: `python -m experiments.speed.sparse [ROWS]`.

The generated table has 100,000 features, of which a row stores 50 or so: small counts, in columns
that are as unevenly used as words are. It needs Linux. ROUNDS and THREADS in the environment
change those.
"""

import json
import os
import resource
import sys
from pathlib import Path

from experiments.harness.timing import MB, OUT, SCRATCH, judge, measure, script

FEATURES, ROW_CELLS = 100_000, 50
ROUNDS, THREADS = int(os.environ.get("ROUNDS", "15")), int(os.environ.get("THREADS", "2"))
BATCH_ROWS = 50_000


def generate(rows: str, path: str) -> None:
    import numpy as np
    import polars as pl

    random = np.random.default_rng(0)
    effects = random.normal(size=FEATURES) / (1 + np.arange(FEATURES) / 100)
    with Path(path).open("wb") as file:
        for start in range(0, int(rows), BATCH_ROWS):
            shape = min(BATCH_ROWS, int(rows) - start), ROW_CELLS
            drawn = np.sort(random.random(shape) ** 4 * (FEATURES - ROW_CELLS + 1)).astype(int)
            indices, counts = drawn + np.arange(ROW_CELLS), random.geometric(0.6, shape)
            signal = (effects[indices] * counts).sum(axis=1) + random.normal(size=shape[0])
            cells = (
                pl.format("{}:{}", pl.lit(pl.Series(index)), pl.lit(pl.Series(count))).alias(str(n))
                for n, (index, count) in enumerate(zip(indices.T, counts.T, strict=True))
            )
            lines = pl.select(pl.Series("label", (signal > np.median(signal)).astype(int)), *cells)
            lines.write_csv(file, include_header=False, separator=" ")


def ours(table: str) -> list[float]:
    """The launcher stays beside its worker, so their peaks are added."""
    import gbdtlaunch

    run = gbdtlaunch.train(table, instances=1, threads=THREADS, rounds=ROUNDS)
    [worker] = run.to_dict()["workers"]
    return [own_peak() + worker["peak_memory_bytes"], run.metrics["train-logloss"]]


def plain(table: str) -> list[float]:
    """It scores every round, as we do."""
    import xgboost

    rows, history = xgboost.DMatrix(f"{table}?format=libsvm", nthread=THREADS), {}
    params = {"objective": "binary:logistic", "nthread": THREADS}
    watched = {"evals": [(rows, "train")], "evals_result": history, "verbose_eval": False}
    xgboost.train(params, rows, ROUNDS, **watched).save_model(OUT / "model.ubj")
    return [own_peak(), history["train"]["logloss"][-1]]


def own_peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def race(rows: int) -> None:
    if not (table := SCRATCH / f"sparse-{rows}.libsvm").exists():
        measure(script("speed.sparse", "generate", rows, table))
    print(f"{rows:,} x {FEATURES:,} at {ROW_CELLS / FEATURES:.2%}, {ROUNDS} rounds.")
    times, peaks = [], []
    for name, part in (("gbdtlaunch train", "ours"), ("xgboost", "plain")):
        measured = measure(script("speed.sparse", part, table))
        peak, loss = json.loads(measured.output)
        print(f"  {name:18} {measured.seconds:6.1f} s {peak / MB:7,.0f} MB  log loss {loss:.5f}")
        times.append(measured.seconds)
        peaks.append(peak)
    judge("time over XGBoost's", times[0] / times[1], 1.5)
    judge("memory over XGBoost's", peaks[0] / peaks[1], 1.5)


if __name__ == "__main__":
    sys.modules["sklearn"] = None  # XGBoost would spend seconds importing it
    if sys.argv[2:]:
        part = {each.__name__: each for each in (generate, ours, plain)}[sys.argv[1]]
        print(json.dumps(part(*sys.argv[2:])))
    else:
        race(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
