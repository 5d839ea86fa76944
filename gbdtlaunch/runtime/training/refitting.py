"""Trains the chosen parameters and rounds again, on the training and validation rows together."""

from dataclasses import replace

from ..job import Job
from ..refit import refit_job
from ..run_directory import REFIT_PREFIX, RunDirectory
from ..supervise.reporter import Reporter
from . import checkpoint
from .checkpoint import Checkpoint, Refit
from .collective import Caller
from .registry import TRAINERS
from .rounds import checkpointed_rounds
from .trainers import BaseTrainer


def refit(
    job: Job,
    best_round: int | None,
    chosen: Checkpoint,
    rank: int,
    directory: RunDirectory,
    reporter: Reporter,
    collectively: Caller | None = None,
) -> BaseTrainer:
    """Load all the rows as one matrix, and return the trainer once it is done.

    Every worker that has joined the others calls this, after freeing its earlier matrices.
    `chosen` is the end of the first stage. Rank 0 saves it in each checkpoint beside the refit so
    far, and a refit that it already holds is continued if it has the same settings.
    """
    job = refit_job(job, best_round)
    resumed = chosen.refit.checkpoint if chosen.refit and chosen.refit.is_of(job) else None
    trainer = TRAINERS[job.trainer].make(job, rank, resumed, collectively)

    def save(latest: Checkpoint) -> None:
        so_far = Refit(job.params, job.rounds, latest, job.members)
        checkpoint.save(directory.checkpoint, job, replace(chosen, refit=so_far))

    def publish() -> None:
        with reporter.editing() as report:
            size = {"rows": job.train.rows, "rounds": job.rounds}
            report.refit = size | {"rounds_done": trainer.rounds}

    publish()
    reporter.event("refitting")
    if resumed:
        print(f"going on from the checkpoint of refit round {trainer.rounds}")
    for _ in checkpointed_rounds(trainer, job, rank, save):
        print(f"{REFIT_PREFIX}{trainer.rounds}")
        publish()
    return trainer
