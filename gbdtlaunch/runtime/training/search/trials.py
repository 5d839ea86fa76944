"""What one worker does in a search: load the data once, then run trial after trial."""

import base64
import json
import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from xgboost.core import XGBoostError

from ...functions.source import NotFinite
from ...job import Job
from ...model_file.decision import Decision
from ...objectives.defaults import with_defaults
from ...run_directory import RunDirectory
from ...supervise.link import Message
from ...supervise.reporter import Reporter, describe_error
from .. import checkpoint, collective
from ..checkpoint import Checkpoint
from ..collective import Caller
from ..deciding import decide
from ..delivery import deliver
from ..loading.intercept import LabelSummary
from ..loading.matrices import LoadedData, load
from ..refitting import refit
from ..splitless import require_splits
from ..trainers import BaseTrainer, Trainer
from .coordinator import Coordinator, connected, serving

# The pruner compares trials at equal sums of eta, so that a low rate is not taken for a bad
# trial. A rate too low to make this many steps within the limit on rounds is counted by rounds.
_FEWEST_STEPS = 20


def run_search(job: Job, rank: int, directory: RunDirectory, reporter: Reporter) -> None:
    assert job.search
    coordinator = None if rank else Coordinator(job, directory, reporter)
    resumed = coordinator.kept if coordinator else checkpoint.load(directory.checkpoint, job)
    refit_so_far = resumed.refit if resumed else None  # read before any trial ends, so all agree
    del resumed

    def finish(worker: _TrialRunner) -> tuple[Decision, BaseTrainer | None]:
        decision = worker.decide(coordinator)
        kept = coordinator.kept if coordinator else Checkpoint(bytearray(), {})
        return decision, worker.refit(replace(kept, refit=refit_so_far), directory, reporter)

    if job.search.is_distributed:
        with collective.joined(job, rank, directory):
            worker = _TrialRunner(job, rank, _broadcasting(coordinator))
            worker.take_trials(reporter)
            decision, trainer = finish(worker)
            refitted = trainer.final_model() if trainer else None
    else:
        with serving(coordinator, job, directory) if coordinator else connected(directory) as call:
            worker = _TrialRunner(job, rank, call)
            worker.take_trials(reporter)
        if coordinator:
            decision, trainer = finish(worker)
            refitted = trainer.final_model() if trainer else None
    if coordinator:
        model, history = coordinator.kept.model, coordinator.kept.history
        if job.search.folds:  # no trial has a model, or scores of one
            assert trainer and refitted
            model, history, refitted = refitted, trainer.history, None
        best = coordinator.call("best")
        chosen = replace(job, params=job.params | (best["params"] if best["number"] else {}))
        require_splits(model, best["rounds"], worker.labels, chosen)
        with reporter.editing() as report:
            report.history, report.rounds = history, max(map(len, history.values()))
            if job.early_stopping_rounds:
                report.best_round = best["rounds"]
        deliver(model, refitted, decision, directory, reporter)
    reporter.event("trained")


def _broadcasting(coordinator: Coordinator | None) -> Caller:
    """For trials that workers train together: every rank calls, and gets rank 0's answer."""

    def call(*arguments: Any) -> Any:
        own = json.dumps(coordinator.call(*arguments)).encode() if coordinator else b""
        return json.loads(collective.allgather_bytes(own)[0])

    return call


class CrossValidation(BaseTrainer):
    """Boosts the folds in step, and stops early by their mean score. It has no model."""

    def __init__(self, job: Job, folds: Sequence[Trainer]) -> None:
        super().__init__(job, None)
        self._folds = folds

    def _boost(self) -> dict[str, float]:
        scores = [fold.step() for fold in self._folds]
        return {name: sum(each[name] for each in scores) / len(scores) for name in scores[0]}

    def _model_so_far(self) -> bytearray:
        return bytearray()


class _TrialRunner:
    labels: LabelSummary

    def __init__(self, job: Job, rank: int, call: Caller) -> None:
        assert job.search
        self._job, self._search, self._rank, self._call = job, job.search, rank, call
        self._share = rank if job.search.is_distributed else 0  # the rank whose shards it reads
        self._metric = job.watched_metric
        self._loaded: list[LoadedData] = []
        self._max_bin = job.params.get("max_bin")

    def take_trials(self, reporter: Reporter) -> None:
        reporter.event("joined")
        self._load(self._job)
        self.labels = self._loaded[0].labels
        with reporter.editing() as report:
            report.rows = sum(loaded.rows for loaded in self._loaded)
        reporter.event("loaded")
        while trial := self._call("next_trial"):
            began = time.monotonic()
            result, model = self._attempt(trial)
            timing = {"seconds": time.monotonic() - began, "worker": self._rank}
            self._call("finish", trial["number"], result | timing, model)

    def _load(self, job: Job) -> None:
        """Load the folds, unless they are already binned with this trial's `max_bin`."""
        if not self._loaded or job.params.get("max_bin") != self._max_bin:
            self._loaded.clear()
            self._loaded = [load(fold, self._share) for fold in job.fold_jobs()]
            self._max_bin = job.params.get("max_bin")

    def _attempt(self, trial: Message) -> tuple[Message, Message | None]:
        job = replace(self._job, params=self._job.params | trial["changes"])
        try:
            return self._train(job, trial["number"])
        except (XGBoostError, MemoryError, NotFinite) as error:
            if self._search.is_distributed:  # its peers may be waiting in an allreduce
                raise
            return _failure(describe_error(error), rounds=0), None

    def _train(self, job: Job, number: int) -> tuple[Message, Message | None]:
        self._load(job)
        folds = [
            Trainer(fold, loaded.for_trial(fold), scores_training=False)
            for fold, loaded in zip(job.fold_jobs(), self._loaded, strict=True)
        ]
        trainer = CrossValidation(job, folds) if self._search.folds else folds[0]
        ending = self._boost(trainer, job, number)
        rounds = trainer.best_round or trainer.rounds
        value = trainer.history[self._metric][rounds - 1]
        if not math.isfinite(value):
            return _failure(f"{self._metric} is not a finite number", rounds), None
        result = ending | {"value": value, "rounds": rounds}
        if self._search.folds:
            values = [fold.history[self._metric][rounds - 1] for fold in folds]
            return result | {"folds": values, "spread": statistics.stdev(values)}, None
        if ending["state"] == "pruned" or not self._call("is_best", number, value):
            return result, None
        content = base64.b64encode(trainer.final_model()).decode()
        return result, {"bytes": content, "history": trainer.history}

    def _boost(self, trainer: BaseTrainer, job: Job, number: int) -> Message:
        """Boost until the trial is done or pruned, and return the state in which it ended."""
        eta = with_defaults(job.params)["eta"]
        steps_per_round = min(1, max(eta, _FEWEST_STEPS / job.rounds))
        least = 0 if number else self._search.first_rounds
        better = max if job.maximises else min
        steps, began = 0, time.monotonic()
        while not trainer.is_done or trainer.rounds < least:
            if trainer.rounds * steps_per_round >= steps + 1:
                steps += 1
                value, seconds = better(trainer.history[self._metric]), time.monotonic() - began
                ending: Message | None = self._call("early_end", number, value, seconds)
                if ending:
                    return ending
            if not math.isfinite(trainer.step()[self._metric]):
                break
        return {"state": "completed"}

    def _best_job(self) -> Job:
        """The job that trains the best trial's model again."""
        if not (best := self._call("best")):
            raise RuntimeError("no trial has completed; `gbdtlaunch logs` gives each one's reason")
        params = self._job.params | (best["params"] if best["number"] else {})
        return replace(self._job, params=params, rounds=best["rounds"], early_stopping_rounds=None)

    def decide(self, coordinator: Coordinator | None) -> Decision:
        """Decide by the best trial's validation rows, or by its out-of-fold predictions."""
        job, validated = self._best_job(), []
        if job.decides_by_validation and self._search.folds:
            self._load(job)
            for fold, loaded in zip(job.fold_jobs(), self._loaded, strict=True):
                trainer = Trainer(fold, loaded.for_trial(fold), scores_training=False)
                while not trainer.is_done:
                    trainer.step()
                validated.append((fold, trainer.booster.save_raw("ubj")))
        elif job.decides_by_validation:
            kept = bytes(coordinator.kept.model) if coordinator else b""
            validated.append((job, bytearray(collective.allgather_bytes(kept)[0])))
        return decide(job, validated, self._share)

    def refit(
        self, kept: Checkpoint, directory: RunDirectory, reporter: Reporter
    ) -> BaseTrainer | None:
        """Train the best trial on all rows, after cross-validation or with --refit."""
        if not (self._search.folds or self._job.refit):
            return None
        self._loaded.clear()
        best = self._best_job()
        job = replace(best, rounds=self._job.rounds)
        return refit(job, best.rounds, kept, self._share, directory, reporter)


def _failure(reason: str, rounds: int) -> Message:
    return {"state": "failed", "value": None, "rounds": rounds, "reason": reason}
