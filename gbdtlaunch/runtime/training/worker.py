"""What one worker does in a run: join its peers, load, train, and store the model."""

import time
from dataclasses import replace

from ..job import Job
from ..model_file.stored_answers import with_answers
from ..objectives.defaults import with_defaults
from ..profile.fitting import with_profile
from ..run_directory import RunDirectory
from ..supervise.reporter import Reporter
from ..util import usage
from ..util.files import write_atomically
from . import checkpoint
from .checkpoint import Checkpoint
from .deciding import decide, with_decision
from .devices import require_device
from .registry import TRAINERS
from .search.trials import run_search
from .splitless import require_splits
from .trainers import BaseTrainer


def run_worker(job: Job, rank: int, directory: RunDirectory, reporter: Reporter) -> None:
    reporter.event("ready")
    require_device(job.params.get("device", "cpu"))
    job = replace(job, params=with_defaults(job.params))
    if job.search:
        run_search(job, rank, directory, reporter)
        return
    resumed = checkpoint.load(directory.checkpoint, job)
    if resumed:  # trees score binned rows correctly only with the bins that they were grown on
        job = replace(job, keeps_zero_weights=resumed.keeps_zero_weights)
    kind = TRAINERS[job.trainer]
    with kind.join(job, rank, directory) as collectively:
        reporter.event("joined")
        trainer = kind.make(job, rank, resumed, collectively)
        del resumed  # frees the checkpoint's copy of the model
        fields = trainer.report_fields(is_final=False)
        with reporter.editing() as report:
            report.rows = trainer.rows
            report.rounds = report.resumed_at = trainer.rounds
            if rank == 0:
                report.history = {name: list(past) for name, past in trainer.history.items()}
                vars(report).update(fields)
        reporter.event("loaded")
        _train(trainer, job, rank, directory, reporter)
        fields = trainer.report_fields(is_final=True)
        with reporter.editing() as report:
            if rank == 0:
                vars(report).update(fields)
            report.sent_bytes = usage.sent_bytes()
            report.best_round = trainer.best_round
        reporter.event("trained")
        # Saving configures the model, which may be collective, so every rank does it.
        content = trainer.final_model()
        asked = job, [(job, content)], rank
        decision = collectively(decide, *asked) if collectively else decide(*asked)
    if rank == 0:
        content = with_decision(content, decision, reporter)
        require_splits(content, trainer.best_round or trainer.rounds, trainer.labels, job)
        profiled = with_profile(content, directory.sample)
        write_atomically(directory.model, with_answers(profiled), durable=True)


def _train(
    trainer: BaseTrainer, job: Job, rank: int, directory: RunDirectory, reporter: Reporter
) -> None:
    began = time.monotonic()
    due = began + job.checkpoint_seconds
    if trainer.rounds:
        print(f"going on from the checkpoint of round {trainer.rounds}")
    while not trainer.is_done:
        scores = trainer.step()
        kept = scores if rank == 0 else {}
        print(f"round {trainer.rounds}", *(f"{name}={value:.6g}" for name, value in kept.items()))
        with reporter.editing() as report:
            report.rounds = trainer.rounds
            for name, value in kept.items():
                report.history.setdefault(name, []).append(value)
        now = time.monotonic()
        if model := trainer.model_if(is_wanted=rank == 0 and now >= due):
            latest = Checkpoint(model, trainer.history, trainer.weighted_bins)
            checkpoint.save(directory.checkpoint, job, latest)
            # Save less often as the run and model grow, so that saving takes under 2% of the time.
            backoff = max(1, min((now - began) / 40, 30), 25 * (time.monotonic() - now))
            due = time.monotonic() + job.checkpoint_seconds * backoff
