"""What one worker does in a run: join its peers, load, train, and store the model."""

from dataclasses import replace
from functools import partial

from ..job import Job, gains_from_threads
from ..objectives.defaults import with_defaults
from ..run_directory import RunDirectory
from ..supervise.reporter import Reporter
from ..util import usage
from . import checkpoint
from .checkpoint import Checkpoint
from .deciding import decide
from .delivery import deliver
from .devices import require_device
from .refitting import refit
from .registry import TRAINERS
from .rounds import checkpointed_rounds
from .search.worker import run_search
from .splitless import require_splits
from .trainers import BaseTrainer


def run_worker(job: Job, rank: int, directory: RunDirectory, reporter: Reporter) -> None:
    reporter.event("ready")
    require_device(job.params.get("device", "cpu"))
    job = replace(job, params=with_defaults(job.params))
    if not gains_from_threads(job.train.rows * job.train.copies, job.layout.features):
        job = replace(job, threads=1)
    if job.search:
        run_search(job, rank, directory, reporter)
        return
    resumed = checkpoint.load(directory.checkpoint, job)
    if resumed:  # trees score binned rows correctly only with the bins that they were grown on
        job = replace(job, keeps_zero_weights=resumed.keeps_zero_weights)
    kind, refitted = TRAINERS[job.trainer], None
    with kind.join(job, rank, directory) as collectively:
        reporter.event("joined")
        trainer = kind.make(job, rank, resumed, collectively)
        refit_so_far = resumed.refit if resumed else None
        del resumed  # frees the checkpoint's copy of the model
        _train(trainer, job, rank, directory, reporter)
        best_round, rounds, labels = trainer.best_round, trainer.rounds, trainer.labels
        if job.refit:
            ended = trainer.checkpoint_if(is_wanted=rank == 0) or Checkpoint(bytearray(), {})
            chosen = replace(ended, refit=refit_so_far)
        else:
            reporter.event("trained")
        # Saving configures the model, which may be collective, so every rank does it.
        content = trainer.final_model()
        del trainer  # frees its matrices
        if job.refit:
            if rank == 0:
                checkpoint.save(directory.checkpoint, job, chosen)
            stage = job, best_round, chosen, rank, directory, reporter, collectively
            refitted = refit(*stage).final_model()
            reporter.event("trained")
        with reporter.editing() as report:
            report.sent_bytes = usage.sent_bytes()
        asked = job, content, rank
        decision = collectively(decide, *asked) if collectively else decide(*asked)
    if rank == 0:
        require_splits(content, best_round or rounds, labels, job)
        deliver(content, refitted, decision, directory, reporter)


def _train(
    trainer: BaseTrainer, job: Job, rank: int, directory: RunDirectory, reporter: Reporter
) -> None:
    fields = trainer.report_fields(is_final=False)
    with reporter.editing() as report:
        report.rows = trainer.rows
        report.rounds = report.resumed_at = trainer.rounds
        if rank == 0:
            report.history = {name: list(past) for name, past in trainer.history.items()}
            vars(report).update(fields)
    reporter.event("loaded")
    if trainer.rounds:
        print(f"going on from the checkpoint of round {trainer.rounds}")
    save = partial(checkpoint.save, directory.checkpoint, job)
    for scores in checkpointed_rounds(trainer, job, rank, save):
        kept = scores if rank == 0 else {}
        print(f"round {trainer.rounds}", *(f"{name}={value:.6g}" for name, value in kept.items()))
        with reporter.editing() as report:
            report.rounds = trainer.rounds
            for name, value in kept.items():
                report.history.setdefault(name, []).append(value)
    fields = trainer.report_fields(is_final=True)
    with reporter.editing() as report:
        if rank == 0:
            vars(report).update(fields)
        report.best_round = trainer.best_round
