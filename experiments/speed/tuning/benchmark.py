"""`tune` beside a plain Optuna and xgboost script: `python -m experiments.speed.tuning.benchmark`.

Both search the default space, two trials at a time on one thread each, and are scored on the same
rows. It prints the time, the loss reached, and the share of our workers' time that went to trials.
It needs two idle cores, and plotnine (`pip install --no-deps plotnine`) for ggplot2's diamonds.
"""

import argparse
import json
import sys

import numpy as np
import polars as pl

from experiments.harness import timing
from experiments.scaling.experts import diamonds

WORKERS, FEATURES = 2, 20


def generated(rows: int) -> pl.DataFrame:
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, FEATURES)).astype(np.float32)
    label = x[:, 0] * x[:, 1] + np.sin(x[:, 2]) + random.normal(size=rows) > 0
    return pl.DataFrame(x).insert_column(0, pl.Series("label", label.astype(int)))


def compare(name: str, table: pl.DataFrame, trials: int, rounds: int) -> None:
    timing.SCRATCH.mkdir(parents=True, exist_ok=True)
    whole, train, validation = (timing.SCRATCH / f"tune-{n}.parquet" for n in ("all", "a", "b"))
    held_out = pl.Series("held_out", np.random.default_rng(1).random(table.height) < 0.2)
    table.with_columns(held_out).write_parquet(whole)
    table.filter(~held_out).write_parquet(train)
    table.filter(held_out).write_parquet(validation)

    command = [sys.executable, "-m", "gbdtlaunch", "tune", train, "--validation", validation]
    command += ["--trials", trials, "--rounds", rounds, "--instances", WORKERS, "--threads", 1]
    ours = timing.measure([*command, "--json"])
    search = json.loads(ours.output)
    values = [trial["value"] for trial in search["trials"]]
    in_trials = sum(trial["seconds"] for trial in search["trials"]) / WORKERS
    pruned = sum(trial["state"] == "pruned" for trial in search["trials"])
    plain = timing.measure(
        timing.script("speed.tuning.peer", whole, trials, rounds, json.dumps(search["space"]))
    )
    print(f"{name}: {table.height:,} x {table.width - 1}, {trials} trials, {search['metric']}")
    print(f"  {'XGBoost defaults, stopped early':32} {'':8}  {values[0]:.5g}")
    print(f"  {'gbdtlaunch tune':32} {ours.seconds:6.1f} s  {values[search['best_trial']]:.5g}")
    if average := search["average"]:
        print(f"  {'  with its best trials averaged':32} {'':8}  {average['value']:.5g}")
    print(f"  {'Optuna and xgboost':32} {plain.seconds:6.1f} s  {float(plain.output):.5g}")
    print(f"  {in_trials / ours.seconds:.0%} of our time was in trials; {pruned} were pruned")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=400_000, help="of the generated table")
    parser.add_argument("--trials", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=1000, help="the limit for each trial")
    parser.add_argument("--only", choices=["generated", "diamonds"])
    arguments = parser.parse_args()
    tables = {"generated": lambda: generated(arguments.rows), "diamonds": diamonds}
    for name in [arguments.only] if arguments.only else tables:
        compare(name, tables[name](), arguments.trials, arguments.rounds)
