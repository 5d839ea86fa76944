"""Seeded faults on three backends: `sudo python -m experiments.faults.campaign [--trials 100]`.

Dask's workers are hosts in network namespaces. With `--loopback` they are not, no link is cut,
and root is not needed. `--divide classes` or `experts` strikes those ways of training.
SageMaker is the tests' fake, in script mode, and not AWS.
"""

import argparse
import csv
import logging
import os
import random
import secrets
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import xgboost

import gbdtlaunch
from experiments.faults.injection import MARK, PHASES, frozen_during, marked_workers
from gbdtlaunch.backends.sagemaker.scheduler import SageMakerScheduler
from gbdtlaunch.runtime.job import Job
from tests.backends.sagemaker.fake.servers import serving
from tests.hosts import HUB_IP, Host, dask_cluster, enter_hub, hosts

ROUNDS, TIMEOUT, PATIENCE = 120, 5, 120
X = np.random.default_rng(0).normal(size=(60_000, 12)).astype(np.float32)
DIVISIONS = {"rows": {}, "classes": {"distribution": "classes"}, "experts": {"experts": 2}}
ENDED = ("completed", "failed", "stopped")


class Wrong(Exception):
    """The product broke a promise."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Wrong(otherwise)


def waited(condition, otherwise: str, seconds: float = PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        require(time.monotonic() < deadline, otherwise)
        time.sleep(0.05)
    return result


def predictions(run: gbdtlaunch.Run) -> np.ndarray:
    model = xgboost.Booster(model_file=run.model)
    require(model.num_boosted_rounds() == ROUNDS, "the model is truncated")
    return model.inplace_predict(X[:5000])


def kinds(with_links: bool, dice: random.Random) -> Iterator[tuple[str, str, str]]:
    """Every backend, fault and phase in turn, shuffled so that a short campaign is varied too."""
    faults = [(fault, phase) for fault in ("kill", "freeze") for phase in PHASES]
    faults.append(("kill launcher", "training"))
    found = [(backend, *each) for each in faults for backend in ("local", "dask", "sagemaker")]
    found += [("dask", "cut link", phase) for phase in PHASES[1:3]] * 2 * with_links
    dice.shuffle(found)
    return cycle(found)


def launched_and_killed(job: dict, moment: float) -> gbdtlaunch.Run:
    runs = Path(os.environ["GBDTLAUNCH_HOME"], "runs")
    before = set(runs.glob("*"))
    flags = [word for name, v in job.items() for word in (f"--{name.replace('_', '-')}", str(v))]
    command = [sys.executable, "-m", "gbdtlaunch", "train", "--yes", *flags]
    with subprocess.Popen(
        command, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    ) as launcher:
        waited(marked_workers, "no worker started")
        time.sleep(moment)
        launcher.kill()
    [folder] = set(runs.glob("*")) - before
    return gbdtlaunch.Run(folder)


def trial(job: dict, fault: str, phase: str, links: list[Host], dice: random.Random, right) -> dict:
    rank, rounds, found = dice.randrange(2), dice.randrange(2, ROUNDS // 2), {}
    if fault == "kill launcher":
        run, struck = launched_and_killed(job, dice.uniform(0, 2)), time.monotonic()
    else:
        run = gbdtlaunch.train(detach=True, yes=True, **job)
        rank *= phase != "checkpoint"  # only the first writes them
        victim, found["phase"] = frozen_during(phase, rank, rounds)
        struck = time.monotonic()
        if fault == "kill":
            victim.kill()
        elif fault == "cut link":
            links[rank].connect(False)
            victim.resume()
        waited(lambda: not victim.is_running() or run.state in ENDED, "the attempt hung")
        if fault == "cut link":
            links[rank].connect(True)
    waited(lambda: run.state in ENDED, "the run hung")
    found |= {"state": run.state, "seconds": round(time.monotonic() - struck, 1)}
    waited(lambda: not marked_workers(), "a worker outlived its run", 3 * TIMEOUT)

    status = run.to_dict()
    if fault in ("kill", "freeze"):
        said = " ".join([status["reason"] or "", *status["notices"]])
        require(f"worker {rank}" in said, f"worker {rank} is not named in: {said}")
    if job["retries"] or fault == "kill launcher":
        require(status["state"] == "completed", f"it did not recover: {status['reason']}")
    elif status["state"] != "completed":
        require(not status["model"], "a failed run has a model")
        found["resumed_on"] = dice.choice([1, 2])
        gbdtlaunch.resume(run, instances=found["resumed_on"], yes=True)
    require(np.abs(predictions(run) - right).max() < 1e-5, "the model is wrong")
    return found


def set_up(running: ExitStack, with_links: bool) -> tuple[dict, list[Host]]:
    """Each backend's options, and the hosts of Dask's workers."""
    endpoints, _, clients = running.enter_context(serving())
    clients["s3"].create_bucket(Bucket="campaign")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        endpoints,
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        GBDTLAUNCH_HOME=running.enter_context(tempfile.TemporaryDirectory()),
        **{MARK: secrets.token_hex(8)},
    )
    Job.checkpoint_seconds, SageMakerScheduler.poll_seconds = 0, (0.1, 0.1)
    links = running.enter_context(hosts(2)) if with_links else [Host()] * 2
    address = running.enter_context(dask_cluster(links, HUB_IP if with_links else "127.0.0.1"))
    role = "arn:aws:iam::123456789012:role/campaign"
    options = {"sagemaker": {"mode": "script", "role": role, "to": "s3://campaign"}}
    return options | {"local": {}, "dask": {"scheduler": address}}, links


def campaign(trials: int, seed: int, with_links: bool, division: dict) -> Iterator[dict]:
    with ExitStack() as running:
        options, links = set_up(running, with_links)
        signal = X[:, 0] * X[:, 1] - X[:, 2]
        labels = np.digitize(signal, [-1, 1]) if "distribution" in division else signal > 0
        gbdtlaunch.shard(pl.DataFrame(X).insert_column(0, pl.Series("y", labels)), shards=4)
        right, dice = predictions(gbdtlaunch.train(rounds=ROUNDS, **division)), random.Random(seed)
        for number, (backend, fault, phase) in enumerate(islice(kinds(with_links, dice), trials)):
            job = {"backend": backend, "instances": 2, "threads": 1, "rounds": ROUNDS, **division}
            job |= {"heartbeat_timeout": TIMEOUT, "retries": dice.randrange(2), **options[backend]}
            row = {"trial": number, "backend": backend, "fault": fault, "retries": job["retries"]}
            row |= dict.fromkeys(["phase", "state", "seconds", "resumed_on", "wrong"], "")
            try:
                row |= trial(job, fault, phase, links, random.Random(dice.random()), right)
            except (Wrong, gbdtlaunch.Error, TimeoutError, psutil.Error) as error:
                row["wrong"] = f"{phase}: {error!r}"
                for worker in marked_workers():
                    worker.kill()
            print(*row.values(), sep="\t", flush=True)
            yield row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--loopback", action="store_true")
    parser.add_argument("--divide", choices=DIVISIONS, default="rows")
    parser.add_argument("--out", type=Path, help="a CSV file for the trials")
    asked = parser.parse_args()
    if not asked.loopback:
        enter_hub()
    logging.disable(logging.WARNING)
    rows = list(campaign(asked.trials, asked.seed, not asked.loopback, DIVISIONS[asked.divide]))
    if asked.out:
        with asked.out.open("w") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
    print(dict(Counter(row["fault"] for row in rows)))
    sys.exit(f"{wrong} trials went wrong" if (wrong := sum(bool(r["wrong"]) for r in rows)) else 0)
