"""Rank 0's part in a search: it hands out trials, prunes them, and keeps the best models."""

import base64
import heapq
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
from ...objectives.defaults import MEMBER_PARAMS
from ...refit import refit_cost
from ...run_directory import TRIAL_PREFIX, RunDirectory, write_json
from ...supervise.link import Link, Message, connect, listening
from ...supervise.reporter import Reporter
from .. import checkpoint
from ..checkpoint import Checkpoint
from ..collective import Caller, tracker_address

_UNPUBLISHED = ("curve", "launch", "elapsed")  # keys of a checkpoint's trials that no user needs
_FEWEST_RIVALS = 3  # a trial is pruned if it cannot join this many best ones, or the finalists
_PRUNED = {"state": "pruned"}
_CUT_SHORT = {"state": "completed", "reason": "the runtime limit ended it before early stopping"}


class Coordinator:
    """Checkpoints each trial that ends. After a failure, unfinished trials are sampled again.

    The finalists are the trials that would be averaged. Their models are kept in memory, and only
    the best one's is in the checkpoint, which is written after every trial.
    """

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
        self._ranked = self._in_order([t for t in self.kept.trials if t["state"] == "completed"])
        self._models: dict[int, list[str]] = {}  # by trial, one for each fold, in base64
        if self.kept.model:
            self._models[self._ranked[0]["number"]] = [base64.b64encode(self.kept.model).decode()]

        # A restart must not repeat a trial that caused the crash.
        attempt = (job.search.launch - 1, len(directory.read_restarts()), len(self.kept.trials))
        seed, self._portfolio = job.search.seed, dict(enumerate(job.search.portfolio, 1))
        if any(attempt):
            seed += zlib.crc32(str(attempt).encode())
            for number in self._waiting[: 1 if job.search.is_distributed else job.instances]:
                self._portfolio.pop(number, None)
        self._sampler = Sampler(
            job.search.space, job.search.trials, seed, self._sign < 0, self.kept.trials
        )
        for trial in self.kept.trials:
            self._publish(trial)

    def call(self, name: str, *arguments: Any) -> Any:
        """Answer a request from any worker, rank 0 included."""
        methods: dict[str, Caller] = {
            "next_trial": self._next_trial,
            "early_end": self._early_end,
            "is_finalist": self._is_finalist,
            "finish": self._finish,
            "finalists": self._affordable_finalists,
            "models": self._models.get,
        }
        with self._lock:
            return methods[name](*arguments)

    def _next_trial(self) -> Message | None:
        """The next trial, or None when the search is over. Trial 0 has the job's own parameters."""
        if not self._waiting or (self._ranked and self._is_out_of_time()):
            return None
        if number := self._waiting.pop(0):
            params = self._sampler.ask(number, self._portfolio.get(number, {}))
        else:
            self._sampler.register(number, params := self._search.first)
        self._running[number] = {"number": number, "params": params}
        return {"number": number, "changes": params if number else {}}

    def _early_end(self, number: int, hope: float | None, seconds: float) -> Message | None:
        """A running trial's final state, if it must end now. `hope` is its `best_hope`."""
        if self._is_out_of_time(seconds):
            # Pruning the only trial would leave the search without a model.
            return _PRUNED if self._ranked else _CUT_SHORT
        rivals = max(_FEWEST_RIVALS, self._search.average)
        if not number or hope is None or len(self._ranked) < rivals:
            return None
        is_hopeless = self._sign * hope > self._sign * self._ranked[rivals - 1]["value"]
        return _PRUNED if is_hopeless else None

    def _is_out_of_time(self, running_seconds: float = 0) -> bool:
        """Whether only the time for the refit is left, should the running trial be a finalist."""
        seconds = [running_seconds, *(each["seconds"] for each in self._finalists(self._ranked))]
        refit = refit_cost(self._job) * sum(heapq.nlargest(self._search.average, seconds))
        return time.monotonic() - self._began + refit > (self._search.seconds or math.inf)

    def _in_order(self, trials: list[Message]) -> list[Message]:
        return sorted(trials, key=lambda trial: (self._sign * trial["value"], trial["number"]))

    def _finalists(self, ranked: list[Message]) -> list[Message]:
        """The best trial, and the next best that it can be averaged with. No two are the same."""
        finalists = ranked[:1]
        for trial in ranked[1:]:
            if len(finalists) == self._search.average:
                break
            params, best = trial["params"], finalists[0]["params"]
            is_alike = all(params[name] == best[name] for name in params.keys() - MEMBER_PARAMS)
            if is_alike and all(trial["value"] != each["value"] for each in finalists):
                finalists.append(trial)
        return finalists

    def _affordable_finalists(self) -> list[Message]:
        """The finalists. If time is up, only those whose models no restart has lost."""
        finalists = self._finalists(self._ranked)
        if not self._is_out_of_time():
            return finalists
        held = [trial for trial in finalists if trial["number"] in self._models]
        return held if held[:1] == finalists[:1] else finalists[:1]

    def _is_finalist(self, number: int, value: float) -> bool:
        trial = self._running[number] | {"value": value}
        return trial in self._finalists(self._in_order([*self._ranked, trial]))

    def _finish(self, number: int, result: Message, kept: Message | None) -> None:
        """Record an ended trial. Compare it again, as a better one may have ended meanwhile."""
        clock = {"launch": self._search.launch, "elapsed": time.monotonic() - self._began}
        trial: Message = self._running.pop(number) | result | clock
        self._sampler.tell(number, trial["value"])
        if trial["state"] == "completed":
            self._ranked = self._in_order([*self._ranked, trial])
        content, history = self.kept.model, self.kept.history
        if kept:
            self._models[number] = kept["models"]
            for lost in self._models.keys() - {t["number"] for t in self._finalists(self._ranked)}:
                del self._models[lost]
            if self._ranked[0] is trial and not self._search.folds:
                content, history = bytearray(base64.b64decode(kept["models"][0])), kept["history"]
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
