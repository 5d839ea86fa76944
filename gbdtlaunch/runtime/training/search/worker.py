"""What one worker does in a search: it takes trials, and then makes the model of the best ones."""

import json
import statistics
from dataclasses import dataclass, field, replace
from typing import Any

from ...job import Job, Member
from ...model_file.decision import Decision
from ...refit import search_growth
from ...run_directory import RunDirectory
from ...supervise.link import Message
from ...supervise.reporter import Reporter
from .. import checkpoint, collective
from ..checkpoint import Checkpoint, History, Refit
from ..collective import Caller
from ..deciding import decide
from ..delivery import deliver
from ..refitting import refit
from ..splitless import require_splits
from .average import ScoredAverage
from .coordinator import Coordinator, connected, serving
from .trials import TrialRunner, member_of


def run_search(job: Job, rank: int, directory: RunDirectory, reporter: Reporter) -> None:
    assert job.search
    coordinator = None if rank else Coordinator(job, directory, reporter)
    resumed = coordinator.kept if coordinator else checkpoint.load(directory.checkpoint, job)
    refit_so_far = resumed.refit if resumed else None  # read before any trial ends, so all agree
    del resumed
    final = None
    if job.search.is_distributed:
        with collective.joined(job, rank, directory):
            runner = TrialRunner(job, rank, _broadcasting(coordinator))
            runner.take_trials(reporter)
            final = _conclude(runner, coordinator, refit_so_far, directory, reporter)
    else:
        with serving(coordinator, job, directory) if coordinator else connected(directory) as call:
            runner = TrialRunner(job, rank, call)
            runner.take_trials(reporter)
        if coordinator:
            final = _conclude(runner, coordinator, refit_so_far, directory, reporter)
    if final:
        require_splits(final.model, final.job.rounds, runner.labels, final.job)
        deliver(final.model, final.refitted, final.decision, directory, reporter)
    reporter.event("trained")


def _broadcasting(coordinator: Coordinator | None) -> Caller:
    """For trials that workers train together: every rank calls, and gets rank 0's answer."""

    def call(*arguments: Any) -> Any:
        own = json.dumps(coordinator.call(*arguments)).encode() if coordinator else b""
        return json.loads(collective.allgather_bytes(own)[0])

    return call


@dataclass(frozen=True)
class _Chosen:
    """The best trial, or the average of the best few, before any refit."""

    trials: list[Message]
    scores: list[float]  # of each fold. A search without folds has one
    model: bytearray = field(default_factory=bytearray)  # empty after folds
    history: History | None = None  # of an average without folds
    beaten: Message | None = None  # the trials and score of an average that was no better


@dataclass(frozen=True)
class _Final:
    """The model that the scores describe, its job, and what else is delivered with it."""

    job: Job
    model: bytearray
    refitted: bytearray | None
    decision: Decision


def _choose(runner: TrialRunner) -> _Chosen:
    """Average the best trials if that scores better. Picking among them would fit the noise."""
    job, trials = runner.job, runner.call("finalists")
    if not trials:
        raise RuntimeError("no trial has completed; `gbdtlaunch logs` gives each one's reason")
    best, has_folds = trials[0], "folds" in trials[0]
    beaten = None
    if len(trials) > 1:
        by_fold = list(zip(*map(runner.models_of, trials), strict=True))
        folds = zip(runner.folds_of(job.averaging([member_of(best)])), by_fold, strict=True)
        averages = [ScoredAverage(fold, loaded, models) for (fold, loaded), models in folds]
        scores, sign = [each.value() for each in averages], -1 if job.maximises else 1
        value = statistics.fmean(scores)
        if sign * value < sign * best["value"]:
            if has_folds:
                return _Chosen(trials, scores)
            return _Chosen(trials, scores, averages[0].model, averages[0].history())
        beaten = {"trials": [trial["number"] for trial in trials], "value": value}
    if has_folds:
        return _Chosen([best], best["folds"], beaten=beaten)
    return _Chosen([best], [best["value"]], runner.models_of(best)[0], beaten=beaten)


def _conclude(
    runner: TrialRunner,
    coordinator: Coordinator | None,
    refit_so_far: Refit | None,
    directory: RunDirectory,
    reporter: Reporter,
) -> _Final | None:
    """Choose, decide and refit. Every worker of a distributed search calls this, or else rank 0."""
    job, chosen = runner.job, _choose(runner)
    assert job.search
    runner.unload()
    kept = coordinator.kept if coordinator else Checkpoint(bytearray(), {})
    members = list(map(member_of, chosen.trials))
    scored = job.averaging(members)
    decision = decide(scored, chosen.model, runner.share)
    model, history, refitted = chosen.model, chosen.history or kept.history, None
    if job.refit or job.search.folds:
        growth = search_growth(job)
        members = [Member(m.params, min(round(m.rounds * growth), job.rounds)) for m in members]
        stage = replace(kept, refit=refit_so_far), runner.share, directory, reporter
        trainer = refit(job.averaging(members), None, *stage)
        refitted = trainer.final_model()
    if not coordinator:
        return None
    if job.search.folds:  # no trial has a model of all the rows, or scores of one
        assert refitted
        model, history, refitted, scored = refitted, trainer.history, None, job.averaging(members)
    with reporter.editing() as report:
        report.history, report.rounds = history, max(map(len, history.values()))
        report.best_round = scored.rounds if job.early_stopping_rounds else None
        report.chosen = {
            "trials": [trial["number"] for trial in chosen.trials],
            "rounds": [member.rounds for member in members],
            "value": statistics.fmean(chosen.scores),
            "folds": chosen.scores if job.search.folds else None,
            "beaten": chosen.beaten,
        }
    return _Final(scored, model, refitted, decision)
