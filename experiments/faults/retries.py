"""A scheduler's retries under seeded faults: `python -m experiments.faults.retries [--trials 24]`.

Each trial runs `gbdtlaunch train --name`, injects a fault at a random moment, and repeats the
command from an empty workspace until it succeeds. The local and Dask backends keep their runs in
MinIO (`make .venv-minio/ready`). SageMaker is the tests' simulation, with moto for its S3.
Leases last as long as they do in the product, so a trial can wait for a minute.
"""

import argparse
import csv
import json
import os
import random
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import xgboost

from experiments.faults.campaign import Wrong, require, waited
from experiments.faults.injection import MARK, marked_workers
from experiments.faults.proxy import Proxy, proxied
from tests import minio
from tests.backends.sagemaker.fake import servers
from tests.support import COMMAND, learnable, write_table

ROUNDS, ATTEMPTS, PATIENCE = 300, 4, 300
BACKENDS = ("local", "sagemaker", "dask")
FAULTS = ("kill launcher", "delete workspace", "cut S3", "all three")
LABELS, X = learnable(rows=30_000, features=10)
SAGEMAKER = ["--mode=script", "--role=arn:aws:iam::123456789012:role/campaign"]


@dataclass
class Task:
    """One named command, with a bucket of its own."""

    backend: str
    folder: Path  # holds data.csv, and each attempt's workspace
    s3: Any
    proxy: Proxy
    bucket: str = field(default_factory=lambda: f"trial-{secrets.token_hex(4)}")
    attempts: int = 0
    workers: set[int] = field(default_factory=set)  # the ids of all that were ever seen

    @property
    def workspace(self) -> Path:
        return self.folder / f"{self.bucket}-{self.attempts}"

    def attempt(self) -> subprocess.Popen:
        self.attempts += 1
        flags = ["--name=nightly", f"--to=s3://{self.bucket}", f"--backend={self.backend}"]
        flags += [f"--rounds={ROUNDS}", "--shards=2", "--threads=1", "--yes", "--json"]
        flags += SAGEMAKER if self.backend == "sagemaker" else []
        own = {"GBDTLAUNCH_HOME": str(self.workspace), "AWS_ENDPOINT_URL_S3": self.proxy.endpoint}
        with self.workspace.with_suffix(".json").open("w") as out:
            return subprocess.Popen(
                [*COMMAND, "train", str(self.folder / "data.csv"), *flags],
                env=os.environ | own,
                stdout=out,
                stderr=subprocess.DEVNULL,
            )

    def watch(self, launcher: subprocess.Popen, seconds: float) -> bool:
        """Note every worker until the launcher ends or the time is up. True if it has ended."""
        deadline = time.monotonic() + seconds
        while launcher.poll() is None and (left := deadline - time.monotonic()) > 0:
            self.workers |= {worker.pid for worker in marked_workers()}
            time.sleep(min(left, 0.2))
        return launcher.poll() is not None

    def finish(self, launcher: subprocess.Popen) -> dict:
        """Retry as a scheduler would, and return the JSON of the attempt that succeeds."""
        while True:
            if not self.watch(launcher, PATIENCE):
                launcher.kill()
                raise Wrong("the launcher hung")
            printed = self.workspace.with_suffix(".json").read_text()
            if launcher.returncode == 0:
                return json.loads(printed)
            require(self.attempts < ATTEMPTS, f"the last retry failed: {' '.join(printed.split())}")
            launcher = self.attempt()

    def runs(self) -> list[str]:
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=self.bucket)
        keys = filter(None, pages.search("Contents[].Key"))
        return [key.split("/")[1] for key in keys if key.endswith("/run.json")]

    def predictions(self, run: str) -> np.ndarray:
        stored = self.s3.get_object(Bucket=self.bucket, Key=f"runs/{run}/model.ubj")
        model = xgboost.Booster(model_file=bytearray(stored["Body"].read()))
        require(model.num_boosted_rounds() == ROUNDS, "the model is truncated")
        return model.inplace_predict(X[:5000])


class Campaign:
    def __init__(self, running: ExitStack) -> None:
        self._folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        write_table(LABELS, X, self._folder / "data.csv")
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        endpoints, self._fake, clients = running.enter_context(servers.serving())
        server = running.enter_context(minio.serving(self._folder))
        os.environ.update(
            endpoints,
            AWS_ACCESS_KEY_ID=minio.KEY,
            AWS_SECRET_ACCESS_KEY=minio.KEY,
            AWS_DEFAULT_REGION="us-east-1",
            AWS_EC2_METADATA_DISABLED="true",
            **{MARK: secrets.token_hex(8)},
        )
        in_minio = server.s3, running.enter_context(proxied(server.endpoint))
        in_moto = clients["s3"], running.enter_context(proxied(endpoints["AWS_ENDPOINT_URL"]))
        self._stores = {"local": in_minio, "dask": in_minio, "sagemaker": in_moto}
        self._undisturbed: dict[str, tuple[float, np.ndarray]] = {}

    def _task(self, backend: str) -> Task:
        task = Task(backend, self._folder, *self._stores[backend])
        task.s3.create_bucket(Bucket=task.bucket)
        return task

    def undisturbed(self, backend: str) -> tuple[float, np.ndarray]:
        """How long the command takes without a fault, and what its model predicts."""
        if backend not in self._undisturbed:
            task, began = self._task(backend), time.monotonic()
            result = task.finish(task.attempt())
            require(task.attempts == 1, "the undisturbed command failed")
            self._undisturbed[backend] = time.monotonic() - began, task.predictions(result["run"])
        return self._undisturbed[backend]

    def trial(self, backend: str, fault: str, dice: random.Random) -> dict:
        duration, right = self.undisturbed(backend)
        task, share, jobs_before = self._task(backend), dice.random(), len(self._fake.jobs)
        was_late = task.watch(launcher := task.attempt(), share * duration)
        struck = time.monotonic()
        if fault in ("kill launcher", "all three"):
            launcher.kill()
        if fault in ("delete workspace", "all three"):
            shutil.rmtree(task.workspace, ignore_errors=True)
        if fault in ("cut S3", "all three"):
            task.proxy.cut(dice.uniform(1, 15))  # less than a lease, so that no job is given up
        result = task.finish(launcher)
        seconds = round(time.monotonic() - struck, 1)
        waited(lambda: not task.proxy.is_cut, "the cut did not end")

        jobs = len(self._fake.jobs) - jobs_before if backend == "sagemaker" else len(task.workers)
        require(task.runs() == [result["run"]], f"the bucket has the runs {task.runs()}")
        require(jobs == 1, f"{jobs} jobs were started")
        require(np.array_equal(task.predictions(result["run"]), right), "the model is wrong")
        waited(lambda: not marked_workers(), "a worker outlived its run", 15)
        moment = "after the end" if was_late else f"{share:.0%}"
        return {"moment": moment, "attempts": task.attempts, "seconds": seconds}


def campaign(trials: int, seed: int) -> Iterator[dict]:
    """Backends and faults take turns, so that twelve trials have every pair."""
    dice = random.Random(seed)
    with ExitStack() as running:
        trials_of = Campaign(running)
        pairs = islice(zip(cycle(BACKENDS), cycle(FAULTS)), trials)
        for number, (backend, fault) in enumerate(pairs):
            row = {"trial": number, "backend": backend, "fault": fault}
            row |= dict.fromkeys(["moment", "attempts", "seconds", "wrong"], "")
            try:
                row |= trials_of.trial(backend, fault, random.Random(dice.random()))
            except Wrong as error:
                row["wrong"] = str(error)
                for worker in marked_workers():
                    with suppress(psutil.Error):
                        worker.kill()
            print(*row.values(), sep="\t", flush=True)
            yield row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=24)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="a CSV file for the trials")
    asked = parser.parse_args()
    rows = list(campaign(asked.trials, asked.seed))
    if asked.out:
        with asked.out.open("w") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
    print(dict(Counter(row["fault"] for row in rows)))
    sys.exit(f"{wrong} trials went wrong" if (wrong := sum(bool(r["wrong"]) for r in rows)) else 0)
