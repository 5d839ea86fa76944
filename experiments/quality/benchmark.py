"""Loss and CPU time beside CatBoost, LightGBM and FLAML: `python -m experiments.quality.benchmark`.

It needs `pip install catboost lightgbm flaml`, Linux, and the sources that tables.py names. Each
side is a whole process on one thread, from the CSV to predictions. FLAML gets the CPU time that
`tune` took. Results stay in the scratch folder, so several processes can share out the tables.
"""

import argparse
import contextlib
import ctypes
import json
import os
import resource
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from experiments.harness import timing
from experiments.quality.losses import loss
from experiments.quality.tables import CHOOSING, REPORTING, TABLES, files
from experiments.quality.tasks import CLASSIFICATION

OURS = ["xgboost", "train", "tune"]  # the first is `train --preset xgboost`
PEERS = ["catboost", "lightgbm", "flaml"]
PR_SET_CHILD_SUBREAPER = 36


def can_run(side: str, task: str) -> bool:
    if side == "flaml":
        return task in (*CLASSIFICATION, "regression")
    return (side, task) != ("lightgbm", "survival")


def cpu_seconds(command: list[object], home: str) -> float:
    """Counts every descendant, also a supervisor that outlives its launcher."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    environment = os.environ | {"GBDTLAUNCH_HOME": home, "OMP_NUM_THREADS": "1"}
    subprocess.run(list(map(str, command)), env=environment, check=True)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def result_file(name: str, side: str) -> Path:
    return timing.SCRATCH / "quality" / f"{name}-{side}.json"


def measure(name: str, side: str) -> None:
    table, (train, test) = TABLES[name], files(name)
    budget = json.loads(result_file(name, "tune").read_text())["cpu"] if side == "flaml" else 0
    with tempfile.TemporaryDirectory() as home:
        out = Path(home, "predictions.npy")
        script = "quality.ours" if side in OURS else "quality.peers"
        command = timing.script(script, side, table.task, table.label, train, test, out, budget)
        cpu = cpu_seconds(command, home)
        value = loss(table, pl.read_csv(test, infer_schema_length=None), np.load(out))
    rows, columns = pl.read_csv(train, infer_schema=False).shape
    result = {"table": name, "task": table.task, "rows": rows, "columns": columns, "side": side}
    result |= {"loss": float(value), "cpu": round(cpu, 1)}
    result_file(name, side).write_text(json.dumps(result))
    print(result, flush=True)


def summarize(names: list[str]) -> pl.DataFrame:
    """Prints each side's loss and CPU time over CatBoost's, and their geometric means."""
    found = (result_file(name, side) for name in names for side in OURS + PEERS)
    results = pl.DataFrame([json.loads(file.read_text()) for file in found if file.exists()])
    for figure in ("loss", "cpu"):
        of_catboost = pl.col(figure).filter(pl.col("side") == "catboost").first().over("table")
        ratios = results.with_columns(ratio=pl.col(figure) / of_catboost)
        wide = ratios.pivot("side", index=["table", "task", "rows"], values="ratio")
        means = wide.select(pl.col(pl.Float64).log().mean().exp(), table=pl.lit("geometric mean"))
        with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=140, float_precision=3):
            print(f"{figure}, over CatBoost's", pl.concat([wide, means], how="diagonal"))
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="by default, those of the manual's figures")
    parser.add_argument("--choosing", action="store_true", help="the tables to tune settings on")
    parser.add_argument("--sides", nargs="*", default=OURS + PEERS, choices=OURS + PEERS)
    parser.add_argument("--csv", type=Path, help="write all the results here")
    arguments = parser.parse_args()
    names = arguments.tables or list(CHOOSING if arguments.choosing else REPORTING)
    for name in names:
        for side in arguments.sides:
            if can_run(side, TABLES[name].task):
                measure(name, side)
    results = summarize(names)
    if arguments.csv:
        results.write_csv(arguments.csv, float_precision=6)
