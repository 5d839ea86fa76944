"""The recipe from an event log to the next day's scores runs, as does the script beside it."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from tests.support import REPOSITORY

FOLDER = REPOSITORY / "experiments/next_day"


@pytest.mark.slow
def test_both_learn_what_only_the_id_tells():
    random, rows = np.random.default_rng(0), np.arange(3000)
    flights = random.integers(100, size=3000)
    log = pl.DataFrame(
        {
            "scheduled": np.datetime64("2013-01-01", "ms") + rows * 600_000,
            "hour": rows // 6 % 24,
            "flight": [f"UA{number}" for number in flights],
            "plane": [f"N{number}" for number in random.integers(200, size=3000)],
            **{name: random.choice(["A", "B"], 3000) for name in ("carrier", "origin", "dest")},
            "miles": random.integers(100, 3000, 3000),
            "late": (random.random(3000) < np.where(flights % 2, 0.9, 0.1)).astype(int),
        }
    )
    for name, part in {
        "history": log[:2400],
        "last-week": log[2400:2700],
        "today": log[2700:],
    }.items():
        part.write_csv(f"{name}.csv")

    def check_scores():
        scores = pl.read_csv("scores.csv")
        assert scores["flight"].equals(log["flight"][2700:])
        assert roc_auc_score(log["late"][2700:], scores["probability_1"]) > 0.8
        Path("scores.csv").unlink()

    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["sh", FOLDER / "recipe.sh"], check=True, env=os.environ | path)
    check_scores()
    runpy.run_path(str(FOLDER / "peer.py"))
    check_scores()
