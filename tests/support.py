"""Tables, commands and waits that many tests share."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pytest
from pyarrow import csv

import gbdtlaunch
from gbdtlaunch.common import machine
from gbdtlaunch.runtime.objectives.objective import OBJECTIVES

REPOSITORY = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "gbdtlaunch"]


def slow_except(cases, *quick):
    """A test's parameters. A case is marked `slow` unless its first value is one of `quick`."""
    rows = [case if isinstance(case, tuple) else (case,) for case in cases]
    assert all(any(row[0] == name for row in rows) for name in quick)
    return [pytest.param(*row, marks=[] if row[0] in quick else pytest.mark.slow) for row in rows]


def skip_unless_installed(objective):
    if machine.xgboost_version() < OBJECTIVES[objective].since:
        pytest.skip(f"this XGBoost has no {objective}")


def write(content, name="data.csv"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def write_table(labels, features, name="data.csv"):
    features = np.asarray(features, np.float32).reshape(len(labels), -1)
    columns = {"label": np.asarray(labels, np.float64)}
    columns |= {f"x{number}": column for number, column in enumerate(features.T)}
    csv.write_csv(pa.table(columns), name)
    return name


def learnable(task="binary", rows=2000, features=5, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, features)).astype(np.float32)
    signal = x[:, 0] + x[:, 1] * x[:, 2] + random.normal(scale=0.3, size=rows)
    labels = {
        "binary": signal > 0.5,
        "multiclass": np.digitize(signal, [-1, 0.8]),
        "regression": np.exp(signal / 3),
    }
    return labels[task].astype(float), x


def dataset_for(task="binary", rows=2000, **options):
    return gbdtlaunch.shard(write_table(*learnable(task, rows)), **{"shards": 8} | options)


def shard_lines(dataset, channel="train"):
    return [Path(s["uri"]).read_text().splitlines() for s in dataset.to_dict()[channel]]


def all_lines(dataset, channel="train"):
    return [line for lines in shard_lines(dataset, channel) for line in lines]


def predict(run, features, **options):
    import xgboost  # takes seconds, which a process that a test spawns should not pay

    booster = xgboost.Booster(model_file=run.model)
    matrix = xgboost.DMatrix(np.asarray(features, np.float32), feature_names=booster.feature_names)
    return booster.predict(matrix, **options)


def refusal(verb, *arguments, **options):
    with pytest.raises(gbdtlaunch.Refused) as caught:
        verb(*arguments, **options)
    assert caught.value.cause
    assert caught.value.place
    assert caught.value.remedy
    return caught.value


def cli(*arguments, status=0, **options):
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
    assert done.returncode == status, done.stderr
    return done


def cli_json(*arguments, status=0):
    return json.loads(cli(*arguments, "--json", status=status).stdout)


def interruptible(*arguments):
    """The command in a process group of its own, as under a shell."""
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdout=subprocess.PIPE,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def eventually(condition, seconds=300):
    """A long wait asks less often, and leaves the cores to what it waits for."""
    began = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, "the condition never came true"
        time.sleep(min(0.02 + waited / 20, 0.2))
    return result


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def pids_once_training(run):
    """The supervisor's process id, then the workers'."""

    def workers():
        status = run.to_dict()
        pids = [worker["pid"] for worker in status["workers"]]
        return status["rounds"] and all(pids) and pids

    pids = eventually(workers)
    return [psutil.Process(pids[0]).ppid(), *pids]
