"""Runs a search's trials on one worker, which loads the data once."""

import base64
import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace

from xgboost.core import XGBoostError

from ...functions.source import NotFinite
from ...job import Job, Member
from ...supervise.link import Message
from ...supervise.reporter import Reporter, describe_error
from ..collective import Caller
from ..loading.intercept import LabelSummary
from ..loading.matrices import LoadedData, load
from ..trainers import BaseTrainer, Trainer
from .pruning import best_hope

_ROUNDS_BETWEEN_CALLS = 4  # to the coordinator, which may end a trial


def member_of(trial: Message) -> Member:
    """A completed trial, up to its best round. None stands for a default, in trial 0."""
    params = {name: value for name, value in trial["params"].items() if value is not None}
    return Member(params, trial["rounds"])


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


class TrialRunner:
    labels: LabelSummary

    def __init__(self, job: Job, rank: int, call: Caller) -> None:
        assert job.search
        self.job, self._search, self._rank, self.call = job, job.search, rank, call
        self.share = rank if job.search.is_distributed else 0  # the rank whose shards it reads
        self._metric = job.watched_metric
        self._loaded: list[LoadedData] = []
        self._max_bin = job.params.get("max_bin")

    def take_trials(self, reporter: Reporter) -> None:
        reporter.event("joined")
        self.folds_of(self.job)
        self.labels = self._loaded[0].labels
        with reporter.editing() as report:
            report.rows = sum(loaded.rows for loaded in self._loaded)
        reporter.event("loaded")
        while trial := self.call("next_trial"):
            began = time.monotonic()
            result, kept = self._attempt(trial)
            timing = {"seconds": time.monotonic() - began, "worker": self._rank}
            self.call("finish", trial["number"], result | timing, kept)

    def folds_of(self, job: Job) -> list[tuple[Job, LoadedData]]:
        """Each fold's job and data. They are loaded again only for another `max_bin`."""
        if not self._loaded or job.params.get("max_bin") != self._max_bin:
            self.unload()
            self._loaded = [load(fold, self.share) for fold in job.fold_jobs()]
            self._max_bin = job.params.get("max_bin")
        folds = zip(job.fold_jobs(), self._loaded, strict=True)
        return [(fold, loaded.for_trial(fold)) for fold, loaded in folds]

    def unload(self) -> None:
        self._loaded.clear()

    def models_of(self, trial: Message) -> list[bytearray]:
        """A finalist's model of each fold. Those that a restart has lost are trained again."""
        if kept := self.call("models", trial["number"]):
            return [bytearray(base64.b64decode(model)) for model in kept]
        print(f"training trial {trial['number']} again, for its model")
        folds = self._trainers(self.job.averaging([member_of(trial)]))
        for fold in folds:
            while not fold.is_done:
                fold.step()
        return self._models(folds, trial["rounds"])

    def _trainers(self, job: Job) -> list[Trainer]:
        return [Trainer(fold, loaded, scores_training=False) for fold, loaded in self.folds_of(job)]

    def _models(self, folds: Sequence[Trainer], rounds: int) -> list[bytearray]:
        if self._search.folds:  # these are only scored, so they need no names or attributes
            return [fold.booster[:rounds].save_raw("ubj") for fold in folds]
        return [folds[0].final_model()]

    def _attempt(self, trial: Message) -> tuple[Message, Message | None]:
        job = replace(self.job, params=self.job.params | trial["changes"])
        try:
            return self._train(job, trial["number"])
        except (XGBoostError, MemoryError, NotFinite) as error:
            if self._search.is_distributed:  # its peers may be waiting in an allreduce
                raise
            return _failure(describe_error(error), rounds=0), None

    def _train(self, job: Job, number: int) -> tuple[Message, Message | None]:
        """The trial's result, and its models and history if it is among the finalists so far."""
        folds = self._trainers(job)
        trainer = CrossValidation(job, folds) if self._search.folds else folds[0]
        ending = self._boost(trainer, job, number)
        rounds = trainer.best_round or trainer.rounds
        value = trainer.history[self._metric][rounds - 1]
        if not math.isfinite(value):
            return _failure(f"{self._metric} is not a finite number", rounds), None
        result = ending | {"value": value, "rounds": rounds}
        if self._search.folds:
            values = [fold.history[self._metric][rounds - 1] for fold in folds]
            result |= {"folds": values, "spread": statistics.stdev(values)}
        if ending["state"] == "pruned" or not self.call("is_finalist", number, value):
            return result, None
        models = [base64.b64encode(model).decode() for model in self._models(folds, rounds)]
        return result, {"models": models, "history": trainer.history}

    def _boost(self, trainer: BaseTrainer, job: Job, number: int) -> Message:
        """Boost until the trial is done or pruned, and return the state in which it ended."""
        least, began = 0 if number else self._search.first_rounds, time.monotonic()
        while not trainer.is_done or trainer.rounds < least:
            if trainer.rounds and trainer.rounds % _ROUNDS_BETWEEN_CALLS == 0:
                hope = best_hope(trainer.history[self._metric], job.rounds, job.maximises)
                seconds = time.monotonic() - began
                ending: Message | None = self.call("early_end", number, hope, seconds)
                if ending:
                    return ending
            if not math.isfinite(trainer.step()[self._metric]):
                break
        return {"state": "completed"}


def _failure(reason: str, rounds: int) -> Message:
    return {"state": "failed", "value": None, "rounds": rounds, "reason": reason}
