"""The `demo` command: generate a table, shard it and sweep it."""

import io
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from ..common import machine
from ..common.console import log
from ..common.errors import Refused
from ..runtime.util.files import write_atomically
from ..store import workspace
from ..studies.sweep.study import Study
from . import sharding, verbs

ROWS, FEATURES = 400_000, 20


def run_demo() -> Study:
    table = workspace.home() / "demo.csv"
    _generate(table)
    log.info("Generated %s rows in %s", f"{ROWS:,}", table)
    dataset = sharding.shard(table, shards=8, validation=0.1, task="binary")
    log.info("%s", dataset)
    counts = [1, 2, 4] if machine.cores() >= 4 else [1, 2]  # sharing a core spoils the timing
    return verbs.sweep(dataset, instances=counts, factors=[1, 4], rounds=40)


def _generate(path: Path) -> None:
    """Write a table whose noisy binary label depends on a product, a sine and a threshold."""
    random = np.random.default_rng(0)
    x = random.normal(size=(FEATURES, ROWS)).round(3)
    signal = x[0] * x[1] + np.sin(2 * x[2]) + (x[3] > 0.5) - 0.3
    label = (signal + random.normal(scale=0.5, size=ROWS) > 0).astype(np.int8)
    columns = {"label": label} | {f"x{number}": values for number, values in enumerate(x)}
    csv.write_csv(pa.table(columns), table := io.BytesIO())
    if not path.exists():
        write_atomically(path, table.getvalue())
    elif path.read_bytes() != table.getvalue():
        cause = "it would overwrite a file that is not the demo's table"
        raise Refused(cause, str(path), "Move it, or set GBDTLAUNCH_HOME to another folder.")
