"""A scheduler's retries under seeded faults: `python -m experiments.faults.retries [--trials 20]`.

Each trial runs `gbdtlaunch train --name`, injects a fault just as a random write has reached S3,
and repeats the command from an empty workspace until it succeeds. The local and Dask backends keep
their runs in MinIO (`make .venv-minio/ready`). SageMaker is the tests' simulation, on moto.
Leases last as long as they do in the product, so trials mostly wait, and several run at once.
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
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count, cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import xgboost

from experiments.faults.campaign import Wrong, require, waited
from experiments.faults.injection import MARK
from experiments.faults.proxy import Proxy, proxied
from tests import minio
from tests.backends.sagemaker.fake import servers
from tests.support import COMMAND, learnable, write_table

ROUNDS, RETRIES, PATIENCE = 200, 3, 600
BACKENDS = ("local", "sagemaker", "dask")
FAULTS = {
    "all three": {"kill", "delete", "cut"},
    "kill launcher": {"kill"},
    "delete workspace": {"delete"},
    "cut S3": {"cut"},
    "lose machine": {"kill", "delete", "kill the rest"},
}
LABELS, X = learnable(rows=5000, features=10)
SAGEMAKER = ["--mode=script", "--role=arn:aws:iam::123456789012:role/campaign"]


@dataclass
class Task:
    """One named command, with a bucket and a proxy of its own."""

    backend: str
    folder: Path  # holds data.csv, and each attempt's workspace
    s3: Any
    proxy: Proxy
    bucket: str = field(default_factory=lambda: f"trial-{secrets.token_hex(4)}")
    launchers: list[subprocess.Popen] = field(default_factory=list)
    workers: set[int] = field(default_factory=set)  # the ids of all that were ever seen
    no_retry: threading.Lock = field(default_factory=threading.Lock)  # held during a fault

    @property
    def log(self) -> Path:
        """The standard error of all the attempts."""
        return self.folder / f"{self.bucket}.log"

    def workspace(self, attempt: int) -> Path:
        return self.folder / f"{self.bucket}-{attempt}"

    def attempt(self) -> None:
        workspace = self.workspace(len(self.launchers))
        flags = ["--name=nightly", f"--to=s3://{self.bucket}", f"--backend={self.backend}"]
        flags += [f"--rounds={ROUNDS}", "--shards=2", "--threads=1", "--yes", "--json"]
        flags += SAGEMAKER if self.backend == "sagemaker" else []
        own = {"GBDTLAUNCH_HOME": str(workspace), "AWS_ENDPOINT_URL_S3": self.proxy.endpoint}
        own |= {MARK: self.bucket, "TMPDIR": str(self.folder)}
        with workspace.with_suffix(".json").open("w") as out, self.log.open("a") as log:
            command = [*COMMAND, "train", str(self.folder / "data.csv"), *flags]
            self.launchers.append(
                subprocess.Popen(command, env=os.environ | own, stdout=out, stderr=log)
            )

    def processes(self) -> dict[psutil.Process, bool]:
        """All that this task's commands have started, and whether each is a worker."""
        found = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(MARK) == self.bucket:
                    found[process] = process.cmdline()[-1:] == ["--lifeline"]
        return found

    def kill_everything(self) -> None:
        while processes := self.processes():
            for process in processes:
                with suppress(psutil.Error):
                    process.kill()

    def wait(self) -> list[str]:
        """Note every worker until all the launchers have ended, and return what each printed."""
        deadline = time.monotonic() + PATIENCE
        while any(launcher.poll() is None for launcher in self.launchers):
            require(time.monotonic() < deadline, "a launcher hung")
            self.workers |= {each.pid for each, is_worker in self.processes().items() if is_worker}
            time.sleep(0.25)
        outputs = (self.workspace(n).with_suffix(".json") for n in range(len(self.launchers)))
        return [output.read_text() for output in outputs]

    def finish(self) -> dict:
        """Retry as a scheduler would, and return the JSON of the attempt that succeeds."""
        for _ in range(1 + RETRIES):
            with self.no_retry:
                self.attempt()
            printed = self.wait()[-1]
            if self.launchers[-1].returncode == 0:
                return json.loads(printed)
        raise Wrong(f"the last retry failed: {' '.join(printed.split())}")

    def runs(self) -> list[str]:
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=self.bucket)
        keys = filter(None, pages.search("Contents[].Key"))
        return [key.split("/")[1] for key in keys if key.endswith("/run.json")]

    def predictions(self, run: str) -> np.ndarray:
        stored = self.s3.get_object(Bucket=self.bucket, Key=f"runs/{run}/model.ubj")
        model = xgboost.Booster({"nthread": 1}, model_file=bytearray(stored["Body"].read()))
        require(model.num_boosted_rounds() == ROUNDS, "the model is truncated")
        return model.inplace_predict(X)


class Campaign:
    def __init__(self, running: ExitStack) -> None:
        self._folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        write_table(LABELS, X, self._folder / "data.csv")
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(
            AWS_ACCESS_KEY_ID=minio.KEY,
            AWS_SECRET_ACCESS_KEY=minio.KEY,
            AWS_DEFAULT_REGION="us-east-1",
            AWS_EC2_METADATA_DISABLED="true",
        )
        endpoints, self._fake, clients = running.enter_context(servers.serving())
        os.environ.update(endpoints)
        server = running.enter_context(minio.serving(self._folder))
        self._minio = server.s3, server.endpoint
        self._moto = clients["s3"], endpoints["AWS_ENDPOINT_URL"]
        self._undisturbed: dict[str, tuple[int, np.ndarray]] = {}

    @contextmanager
    def _task(self, backend: str) -> Iterator[Task]:
        s3, endpoint = self._moto if backend == "sagemaker" else self._minio
        with proxied(endpoint) as proxy:
            task = Task(backend, self._folder, s3, proxy)
            s3.create_bucket(Bucket=task.bucket)
            try:
                yield task
            finally:
                task.kill_everything()

    def run_undisturbed(self, backend: str) -> None:
        """Note how many writes the command makes without a fault, and what its model predicts."""
        with self._task(backend) as task:
            task.proxy.after_write = (writes := count()).__next__
            result = task.finish()
            require(len(task.launchers) == 1, "the undisturbed command failed")
            self._undisturbed[backend] = next(writes), task.predictions(result["run"])

    def trial(self, backend: str, fault: str, dice: random.Random) -> dict:
        # The last few writes are left out, as their number varies.
        write = 1 + int(dice.random() * 0.9 * self._undisturbed[backend][0])
        writes, struck, steps = count(1), [], FAULTS[fault]

        def strike() -> None:
            if next(writes) != write:
                return
            struck.append(time.monotonic())
            with task.no_retry:
                if "kill the rest" in steps:
                    task.kill_everything()
                if "kill" in steps:
                    task.launchers[0].kill()
                if "delete" in steps:
                    shutil.rmtree(task.workspace(0), ignore_errors=True)
                if "cut" in steps:  # for less than a lease, so that no job is given up
                    task.proxy.cut(dice.uniform(1, 15))

        with self._task(backend) as task:
            task.proxy.after_write = strike
            result = task.finish()
            seconds = round(time.monotonic() - struck[0], 1) if struck else ""
            jobs = self._check(task, result, most_jobs=1 + ("kill the rest" in steps))
        fault_facts = {"write": write, "seconds": seconds} if struck else {"write": "not reached"}
        return {"attempts": len(task.launchers), "jobs": jobs, **fault_facts}

    def race(self, backend: str, launchers: int) -> dict:
        with self._task(backend) as task:
            for _ in range(launchers):
                task.attempt()
            printed = task.wait()
            failed = [p for p, each in zip(printed, task.launchers, strict=True) if each.returncode]
            require(not failed, f"{len(failed)} launchers failed: {failed[:1]}")
            results = list(map(json.loads, printed))
            require(sum(not each["reused"] for each in results) == 1, "not one of them started it")
            require(len({each["run"] for each in results}) == 1, "they gave several runs")
            return {"attempts": launchers, "jobs": self._check(task, results[0], most_jobs=1)}

    def _check(self, task: Task, result: dict, most_jobs: int) -> int:
        """Require one run, the undisturbed model and no process left. Returns the count of jobs."""
        if task.backend == "sagemaker":
            jobs = sum(task.bucket in str(job.request) for job in list(self._fake.jobs.values()))
            most_jobs = 1  # the job is not on the machine that was lost
        else:
            jobs = len(task.workers | {worker["pid"] for worker in result["workers"]})
        require(task.runs() == [result["run"]], f"the bucket has the runs {task.runs()}")
        require(1 <= jobs <= most_jobs, f"{jobs} jobs: {' '.join(task.log.read_text().split())}")
        right = self._undisturbed[task.backend][1]
        require(np.array_equal(task.predictions(result["run"]), right), "the model is wrong")
        waited(lambda: not task.processes(), "a process outlived its run", 60)
        return jobs


def campaign(trials: int, racers: int, seed: int, at_once: int) -> Iterator[dict]:
    """Backends and faults take turns, so that fifteen trials have every pair."""
    dice = random.Random(seed)
    pairs = list(islice(zip(cycle(BACKENDS), cycle(FAULTS)), trials))
    cases = [(*pair, random.Random(dice.random())) for pair in pairs]
    cases += [("local", "race", dice)] if racers else []
    with ExitStack() as running, ThreadPoolExecutor(at_once) as pool:
        lab = Campaign(running)
        list(pool.map(lab.run_undisturbed, {backend for backend, *_ in cases}))

        def run(case: tuple[str, str, random.Random]) -> dict:
            backend, fault, _ = case
            row = {"backend": backend, "fault": fault}
            row |= dict.fromkeys(["write", "attempts", "jobs", "seconds", "wrong"], "")
            try:
                row |= lab.race(backend, racers) if fault == "race" else lab.trial(*case)
            except Wrong as error:
                row["wrong"] = str(error)
            print(*row.values(), sep="\t", flush=True)
            return row

        yield from pool.map(run, cases)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--racers", type=int, default=20, help="launchers in a last trial, a race")
    parser.add_argument("--at-once", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="a CSV file for the trials")
    asked = parser.parse_args()
    rows = list(campaign(asked.trials, asked.racers, asked.seed, asked.at_once))
    if asked.out:
        with asked.out.open("w") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
    sys.exit(f"{wrong} trials went wrong" if (wrong := sum(bool(r["wrong"]) for r in rows)) else 0)
