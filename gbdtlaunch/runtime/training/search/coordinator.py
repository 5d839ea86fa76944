"""Rank 0's part in a search: it hands out trials, prunes them, and keeps the best model."""

import base64
import json
import math
import secrets
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...job import Job
from ...run_directory import TRIAL_PREFIX, RunDirectory, write_json
from ...supervise.link import Link, Message, connect, listening
from ...supervise.reporter import Reporter
from .. import checkpoint
from ..checkpoint import Checkpoint
from ..collective import Caller, tracker_address

_UNPUBLISHED = ("curve", "launch", "elapsed")  # trial keys that only a restart needs
_CUT_SHORT = {"state": "completed", "reason": "the runtime limit ended it before early stopping"}


class Coordinator:
    """Checkpoints each trial that ends. After a failure, unfinished trials are sampled again."""

    def __init__(self, job: Job, directory: RunDirectory, reporter: Reporter) -> None:
        from .sampler import Sampler  # only rank 0 of a search needs Optuna

        assert job.search
        self._job, self._search = job, job.search
        self._directory, self._reporter = directory, reporter
        self._lock = threading.Lock()
        self._sign = -1 if job.maximises else 1
        self.kept = checkpoint.load(directory.checkpoint, job) or Checkpoint(bytearray(), {})
        spent = [t["elapsed"] for t in self.kept.trials if t.get("launch") == job.search.launch]
        spent.append(directory.read_restart_seconds())
        self._began: float = time.monotonic() - job.search.startup_seconds - max(spent)
        ended = {trial["number"] for trial in self.kept.trials}
        unused = [number for number in range(job.search.trials) if number not in ended]
        self._waiting = unused[: max(0, job.search.trials - len(ended))]
        self._running: dict[int, Message] = {}
        self._sampler = Sampler(
            job.search.space, job.search.trials, self._seed(), self._sign < 0, self.kept.trials
        )
        for trial in self.kept.trials:
            self._publish(trial)

    def _seed(self) -> int:
        """Change the seed on a restart, so as not to repeat a trial that caused the crash."""
        attempt = (
            self._search.launch - 1,
            len(self._directory.read_restarts()),
            len(self.kept.trials),
        )
        return self._search.seed + (zlib.crc32(str(attempt).encode()) if any(attempt) else 0)

    def call(self, name: str, *arguments: Any) -> Any:
        """Answer a request from any worker, rank 0 included."""
        methods: dict[str, Caller] = {
            "next_trial": self._next_trial,
            "early_end": self._early_end,
            "is_best": self._is_best,
            "finish": self._finish,
            "best": self._best,
        }
        with self._lock:
            return methods[name](*arguments)

    def _next_trial(self) -> Message | None:
        """The next trial, or None when the search is over. Trial 0 has the job's own parameters."""
        best = self._best()
        if not self._waiting or (best and self._is_out_of_time(best["seconds"])):
            return None
        number = self._waiting.pop(0)
        params = self._sampler.ask(number, None if number else self._search.first)
        self._running[number] = {"number": number, "params": params, "curve": []}
        return {"number": number, "changes": params if number else {}}

    def _early_end(self, number: int, value: float, seconds: float) -> Message | None:
        """Record a running trial's latest score. Return its final state if it must end now."""
        self._running[number]["curve"].append(value)
        is_hopeless, best = self._sampler.report(number, value), self._best()
        if not best:  # pruning it would leave the search without a model
            return _CUT_SHORT if self._is_out_of_time(seconds) else None
        is_pruned = (is_hopeless and number) or self._is_out_of_time(best["seconds"])
        return {"state": "pruned"} if is_pruned else None

    def _is_out_of_time(self, trial_seconds: float) -> bool:
        """Whether time is up. With folds, reserve `trial_seconds` for the refit on all rows."""
        refit = trial_seconds if self._search.folds else 0
        return time.monotonic() - self._began + refit > (self._search.seconds or math.inf)

    def _best(self) -> Message | None:
        completed = [trial for trial in self.kept.trials if trial["state"] == "completed"]
        return min(completed, key=lambda t: (self._sign * t["value"], t["number"]), default=None)

    def _is_best(self, number: int, value: float) -> bool:
        best = self._best() or {"value": self._sign * math.inf, "number": 0}
        return bool((self._sign * value, number) < (self._sign * best["value"], best["number"]))

    def _finish(self, number: int, result: Message, model: Message | None) -> None:
        """Record an ended trial. Compare it again, as a better one may have ended meanwhile."""
        clock = {"launch": self._search.launch, "elapsed": time.monotonic() - self._began}
        trial: Message = self._running.pop(number) | result | clock
        self._sampler.tell(number, trial["state"], trial["value"])
        content, history = self.kept.model, self.kept.history
        if model and self._is_best(number, trial["value"]):
            content, history = bytearray(base64.b64decode(model["bytes"])), model["history"]
        self.kept = Checkpoint(content, history, self._job.weighted, [*self.kept.trials, trial])
        checkpoint.save(self._directory.checkpoint, self._job, self.kept)
        self._publish(trial)

    def _publish(self, trial: Message) -> None:
        shown = {key: value for key, value in trial.items() if key not in _UNPUBLISHED}
        print(f"{TRIAL_PREFIX}{json.dumps(shown)}\n", end="")
        with self._reporter.editing() as report:
            report.trials.append(shown)


@contextmanager
def serving(coordinator: Coordinator, job: Job, directory: RunDirectory) -> Iterator[Caller]:
    """Answer the other workers, and on leaving wait until each has said that it is done.

    The address and the token are published in the file that XGBoost's tracker otherwise uses.
    """
    token, departures = secrets.token_hex(16), threading.Semaphore(0)

    def answer(link: Link) -> None:
        """Serve one worker. If it is lost, rank 0 waits until the supervisor ends the attempt."""
        while (request := link.receive()) is not None:
            try:
                reply = {"result": coordinator.call(*request["call"])}
            except Exception as error:
                reply = {"error": f"{type(error).__name__}: {error}"}
            link.send(reply)
        link.close()
        departures.release()

    if job.instances == 1:
        yield coordinator.call
        return
    with listening((job.tracker_host, 0), token, answer) as address:
        write_json(directory.tracker, {"address": address, "token": token})
        yield coordinator.call
        for _ in range(1, job.instances):
            departures.acquire()


@contextmanager
def connected(directory: RunDirectory) -> Iterator[Caller]:
    """On any rank but 0, yield a function that runs `Coordinator.call` on rank 0."""
    tracker = tracker_address(directory)
    link = connect(tuple(tracker["address"]), tracker["token"])

    def call(*arguments: Any) -> Any:
        reply = link.call({"call": arguments})
        if "error" in reply:
            raise RuntimeError(f"worker 0 could not answer ({reply['error']})")
        return reply["result"]

    yield call
    link.send(None)
